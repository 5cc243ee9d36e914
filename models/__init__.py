"""Networks as plain data, imported as `harness.models`. Standard library only, Python 3.8."""
