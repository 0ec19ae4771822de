"""Loops deep inside a stage move its progress."""

from docause.base.threads import in_stage, tracked


def test_nested_loops_share_the_stage_and_never_go_back():
    told = []
    with in_stage(lambda *step: told.append(step), "estimating"):
        for _ in tracked("ab"):
            assert list(tracked("cd")) + list(tracked("ef")) == list("cdef")
    assert list(tracked("gh")) == ["g", "h"]
    assert {stage for stage, _, _ in told} == {"estimating"}
    shares = [done / total for _, done, total in told if total]
    assert shares == sorted(shares)
    assert set(shares) == {0, 0.25, 0.5, 0.75}
