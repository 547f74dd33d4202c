import pytest

from latentia.numerics.jit import kernel


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTIA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def loads_from_disk():
    compiled = kernel(double)
    assert compiled(2) == 4
    return bool(compiled.stats.cache_hits)


def test_machine_code_is_reused(cache):
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(cache, suffix):
    loads_from_disk()
    for path in cache.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:40])
    assert [loads_from_disk(), loads_from_disk()] == [False, True]


def test_a_cache_that_cannot_be_written_costs_only_time(cache):
    cache.write_text("a file where the folder should be")
    assert [loads_from_disk(), loads_from_disk()] == [False, False]
