"""Reads a trace with Perfetto's own definitions, checks its slices, and prints a summary."""

import collections
import json
import sys

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

with open(sys.argv[1], "rb") as file:
    trace = Trace.FromString(file.read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "the trace has fields that Perfetto does not define"

tracks, last_time, victims = {}, {}, set()
depth, slices = collections.Counter(), collections.Counter()
for packet in trace.packet:
    if packet.HasField("track_descriptor"):
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor.name
        continue
    event = packet.track_event
    track = tracks[event.track_uuid]
    assert packet.trusted_packet_sequence_id
    assert packet.timestamp >= last_time.get(track, 0), f"{track} runs backwards"
    last_time[track] = packet.timestamp
    if event.type == TrackEvent.TYPE_SLICE_BEGIN:
        depth[track] += 1
        slices[event.name] += 1
        victims.update(a.string_value for a in event.debug_annotations if a.name == "victim")
    elif event.type == TrackEvent.TYPE_SLICE_END:
        depth[track] -= 1
        assert depth[track] >= 0, f"{track} ends a slice that never began"
assert not any(depth.values()), f"slices are left open: {depth}"
print(json.dumps({"tracks": list(tracks.values()), "slices": slices, "victims": list(victims)}))
