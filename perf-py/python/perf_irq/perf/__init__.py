"""A stand-in for Linux's `perf` module: `from perf_irq import perf`.

The names are that module's, so classes are in lower case.
"""

from ._constants import *  # noqa: F403
from ._events import branch_entry as branch_entry
from ._events import callchain_node as callchain_node
from ._events import comm_event as comm_event
from ._events import context_switch_event as context_switch_event
from ._events import lost_event as lost_event
from ._events import mmap_event as mmap_event
from ._events import read_event as read_event
from ._events import sample_event as sample_event
from ._events import stat_event as stat_event
from ._events import stat_round_event as stat_round_event
from ._events import task_event as task_event
from ._events import throttle_event as throttle_event
from ._evlist import evlist as evlist
from ._evlist import parse_events as parse_events
from ._evsel import counts_values as counts_values
from ._evsel import evsel as evsel
from ._evsel import tracepoint as tracepoint
from ._files import data as data
from ._files import session as session
from ._files import thread as thread
from ._maps import cpu_map as cpu_map
from ._maps import thread_map as thread_map

switch_event = context_switch_event
