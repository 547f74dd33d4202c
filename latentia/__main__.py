from latentia.cli.main import run

run()
