"""Measure a Beam pipeline on this computer, and ask what it would do on Google Cloud Dataflow.

>>> scenario = dfsim.profile(pipeline, size="2 TB", out="job.toml")
>>> dfsim.plan(scenario, set={"target.deadline": "1 h"})["best"]["flags"]
"""

from dfsim._commands import DfsimError, DfsimWarning, explain, fleet, forecast, plan, run, sweep
from dfsim._profile import profile

__all__ = ["DfsimError", "DfsimWarning", "explain", "fleet", "forecast", "plan", "profile", "run", "sweep"]
