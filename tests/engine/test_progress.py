"""The time left that progress shows."""

from types import SimpleNamespace

from daskcomplexity.engine import progress


def test_the_time_left_waits_for_the_start_to_pass_and_then_follows_the_pace(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    tracker = progress.Tracker()
    tracker.expect({"ingest": 3, "count": 97})
    with tracker.track("ingest.chunks", 1) as advance:
        now[0] = 10
        advance()
    assert tracker.time_left() == ""
    with tracker.track("count.probe", 97) as advance:
        now[0] = 57
        for _ in range(47):
            advance()
    assert tracker.time_left() == "about 50.0 s left in all"
