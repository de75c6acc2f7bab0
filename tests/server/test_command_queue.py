from hypothesis import given
from hypothesis import strategies as st

from sonoskill.frames import MAX_MESSAGE_BYTES
from sonoskill_server.command_queue import (
    MAX_FRAME_COUNT,
    MAX_WAIT_S,
    BoundaryCommand,
    CommandQueue,
    FrameCommand,
)

BOUNDARY = BoundaryCommand(None, None)


def create_queue(frame_count, size_bytes=0):
    queue = CommandQueue(lambda _: None)
    for number in range(frame_count):
        queue.put_command(FrameCommand(number, 0, 0.0, size_bytes, None))
    return queue


def drain_queue(queue, now_s=0.0):
    commands = iter(lambda: queue.pop_command(now_s), None)
    return [getattr(command, "number", command) for command in commands]


def test_queue_burst_loses_nothing():
    assert drain_queue(create_queue(MAX_FRAME_COUNT), MAX_WAIT_S) == list(range(MAX_FRAME_COUNT))


def test_queue_over_time_count_or_byte_limit_retains_newest_frame():
    assert drain_queue(create_queue(3), 2 * MAX_WAIT_S) == [2]
    assert drain_queue(create_queue(MAX_FRAME_COUNT + 1)) == [MAX_FRAME_COUNT]
    assert drain_queue(create_queue(3, MAX_MESSAGE_BYTES)) == [2]


def test_queue_backlog_retains_boundary_and_preceding_frame():
    queue = create_queue(3)
    queue.put_command(BOUNDARY)
    for number in (3, 4):
        queue.put_command(FrameCommand(number, 0, 0.0, 0, None))
    assert drain_queue(queue, 2 * MAX_WAIT_S) == [2, BOUNDARY, 4]


@given(st.lists(st.tuples(st.integers(1, 20), st.floats(0, 0.3)), min_size=1))
def test_queue_any_bursts_pops_in_order_or_counts_drop(bursts):
    drop_counts, numbers, sent_count, now_s = [], [], 0, 0.0
    queue = CommandQueue(drop_counts.append)
    for burst_length, pause_s in bursts:
        for number in range(sent_count, sent_count + burst_length):
            queue.put_command(FrameCommand(number, 0, now_s, 0, None))
        sent_count, now_s = sent_count + burst_length, now_s + pause_s
        numbers.append(queue.pop_command(now_s).number)
    numbers += drain_queue(queue, now_s)
    assert (numbers, numbers[-1]) == (sorted(set(numbers)), sent_count - 1)
    assert queue.dropped_count == sum(drop_counts) == sent_count - len(numbers)
