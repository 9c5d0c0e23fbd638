"""What `lineal.Client` raises."""


class LinealError(Exception):
    """A refused request, with the reason."""


class NotFoundError(LinealError):
    """There is no such study, trial or metric."""


class NoSchedulerError(LinealError):
    """The scheduler cannot be reached, or went away during the call."""


class StudyFailedError(LinealError):
    """The study that was waited for has failed or was cancelled."""
