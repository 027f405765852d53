"""`python -m hts_pipeline.orchestration.ui.service PROGRAM ...` runs one of Dagster's programs.

The web server and the daemon log a backfill's planned events but never import the definitions, so
this is where they get the quick event log.
"""

import sys
from importlib.metadata import entry_points

from hts_pipeline.orchestration.history.event_log import speed_up_event_log

if __name__ == "__main__":
    speed_up_event_log()
    del sys.argv[0]
    entry_points(group="console_scripts")[sys.argv[0]].load()()
