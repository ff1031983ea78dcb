"""Array mathematics: samples, kernels, kernel sums and bandwidths."""
