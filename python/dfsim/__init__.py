"""Measure a Beam pipeline on this computer, and ask what it would do on Google Cloud Dataflow.

>>> scenario = dfsim.profile(pipeline, size="2 TB", out="job.toml")
>>> dfsim.plan(scenario, set={"target.deadline": "1 h"})["best"]["flags"]
"""

from dfsim import results
from dfsim._binary import DfsimError, DfsimWarning
from dfsim._commands import (
    calibrate,
    check,
    compare,
    explain,
    fleet,
    forecast,
    import_job,
    init,
    limit,
    machines,
    plan,
    run,
    schema,
    sensitivity,
    sweep,
)
from dfsim._notebook import Report, data_frame, report
from dfsim._profile import profile

__all__ = [
    "DfsimError",
    "DfsimWarning",
    "Report",
    "calibrate",
    "check",
    "compare",
    "data_frame",
    "explain",
    "fleet",
    "forecast",
    "import_job",
    "init",
    "limit",
    "machines",
    "plan",
    "profile",
    "report",
    "results",
    "run",
    "schema",
    "sensitivity",
    "sweep",
]
