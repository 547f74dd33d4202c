"""Print the coefficients in latentia/numerics/special.py: Chebyshev fits, lowest power first."""

import mpmath as mp

mp.mp.dps = 60
MILLS_CENTRE = 5


def exprel(r):
    return mp.expm1(r) / r if r else mp.mpf(1)


def atanh_ratio(square):
    return 2 * mp.atanh(mp.sqrt(square)) / mp.sqrt(square)


def scaled_mills_ratio(u):
    if u == 1:
        return mp.mpf(1)
    z = MILLS_CENTRE * (1 + u) / (1 - u)
    return (z + MILLS_CENTRE) * mp.ncdf(-z) / mp.npdf(z)


FITS = {
    "_EXPREL": (exprel, [-mp.log(2) / 2, mp.log(2) / 2], 11),
    "_ATANH": (atanh_ratio, [0, (3 - 2 * mp.sqrt(2)) ** 2], 7),
    "_MILLS": (scaled_mills_ratio, [-1, 1], 22),
}

if __name__ == "__main__":
    for name, (function, interval, terms) in FITS.items():
        coefficients, error = mp.chebyfit(function, interval, terms, error=True, asc=True)
        print(f"# largest absolute error {float(error):.0e}")
        print(f"{name} = {tuple(float(c) for c in coefficients)}")
