"""The errors and warnings that bayesmix raises on purpose."""


class BayesmixError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(BayesmixError, ValueError):
    """The data or an argument cannot be used as given."""


class FitError(BayesmixError, RuntimeError):
    """The input is valid, but no usable fit came of it."""


class ConvergenceWarning(UserWarning):
    """A fit was returned, but its diagnostics failed."""


class FallbackWarning(ConvergenceWarning):
    """The method gave no usable draws, so a single point was returned in their place."""
