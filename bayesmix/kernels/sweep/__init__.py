"""The one pass over the rows that gives the log-likelihood, its gradient and EM's sums."""
