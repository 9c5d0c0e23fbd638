"""The parts of `lineal.Client`."""
