"""Every store answers random plans as the naive one does."""

import os
from contextlib import closing

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from callgate.state import plan as ops
from callgate.state.plan import UNLIMITED, WAIT_SCAN
from callgate.state.urls import open_store
from stores.naive import NaiveStore
from support import Clock

EXAMPLES = int(os.environ.get("CALLGATE_EXAMPLES", 40))

# Among them, pairs that a careless encoding or a joining of group and name would confuse.
ODD = [
    "a",
    "A",
    "a:",
    ":a",
    "a\0",
    "\0",
    "{a}",
    "*",
    "%",
    "'\"\\",
    "é",
    "é",
    "\ud800",
    "\udc00",
    "😀",
    "1",
    "1.0",
]
texts = st.sampled_from(ODD) | st.text(min_size=1, max_size=4)
HUGE = [2**53, 2**53 + 1, 10**15 - 1, 10**15, 2**63, 10**30 - 1, 10**30]
weights = st.sampled_from([1, 1, 1, 0, 2, 3]) | st.sampled_from([*HUGE, 10**30 + 1])
caps = st.sampled_from([2, 1, 3, 0, 5, UNLIMITED]) | st.sampled_from([*HUGE, UNLIMITED])
ttls = st.sampled_from([60, 60, 1, 0.1, 0, -1, 3600, 86400 * 400, UNLIMITED])
values = st.sampled_from(
    [None, False, 0, 0.1, 10**30 + 1, "", "\0\ud800😀", [], {}, {"a": [None, {}], "": 1e300}, "x" * 5000]
)
versions = st.sampled_from(["v", "1", "01"])
holders = st.sampled_from(["h", "1", "01", "1e0", "", "h2"])
index = st.integers(0, 1)

# Addresses are indices into the names that each run draws. An address is a window or a record, never both.
windows, records = st.sampled_from([1, 2]), st.sampled_from([0, 3])
unused = st.none()
steps = st.one_of(
    st.tuples(st.just(ops.TAKE), index, windows, ttls, caps, weights),
    st.tuples(st.just(ops.COUNT), index, windows, ttls, caps, weights),
    st.tuples(st.sampled_from([ops.CHECK, ops.DROP]), index, windows, ttls, caps, weights),
    st.tuples(st.just(ops.EXPECT), index, records, st.just(0), unused | versions, unused),
    st.tuples(st.just(ops.PUT), index, records, ttls, versions, values),
    st.tuples(
        st.sampled_from([ops.READ, ops.LIST, ops.TOUCH, ops.DELETE]), index, records, ttls, unused, unused
    ),
    st.tuples(st.sampled_from([ops.CLEAR, ops.SYNC]), index, windows | records, st.just(0), unused, unused),
)


class Plans(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.clock = Clock()
        self.seen_at = self.clock.now
        self.store, self.naive = open_store(url, self.clock), NaiveStore(self.clock)

    @initialize(names=st.lists(texts, min_size=3, max_size=3, unique=True))
    def name_the_cells(self, names):
        self.groups, self.names = names[:2], ["", *names]

    def compare(self, plan, holder, repeat_count=0):
        """With `repeat_count`, the plan goes in one batch under that many holders."""
        batch = [(plan, holder + "+" * index) for index in range(repeat_count or 1)]
        replies = self.store.apply_batch(batch) if repeat_count else [self.store.apply(plan, holder)]
        assert replies == [self.naive.apply(*item) for item in batch]

    @rule(drawn=st.lists(steps, min_size=1, max_size=6), holder=holders, repeat_count=st.integers(0, 3))
    def apply(self, drawn, holder, repeat_count):
        plan = [
            ops.DURABLY if op == ops.SYNC else (op, self.groups[group], self.names[name], *rest, owner)
            for owner, (op, group, name, *rest) in enumerate(drawn)
        ]
        self.compare(plan, holder, repeat_count)

    @rule(
        group=index, name=windows, entries=st.lists(st.tuples(holders, ttls, weights), max_size=4), cap=caps
    )
    def crowd_a_window(self, group, name, entries, cap):
        for holder, ttl, weight in entries:
            self.compare([(ops.TAKE, self.groups[group], self.names[name], ttl, cap, weight, None)], holder)

    @rule(group=index, name=records, value=values, age=st.sampled_from([1, 0.5, 2]), ttl=ttls)
    def touch_a_record_near_its_end(self, group, name, value, age, ttl):
        at = self.groups[group], self.names[name]
        self.compare([ops.put(*at, 1, "v", value)], "h")
        self.clock.now += age
        self.compare([ops.step(ops.TOUCH, *at, ttl), ops.expect(*at, "v"), ops.step(ops.READ, *at)], "h")

    @rule(seconds=st.sampled_from([0.1, 0.9, 1, 59, 60, 3600, 86400 * 500]))
    def wait(self, seconds):
        self.clock.now += seconds

    @invariant()
    def holds_what_the_naive_store_holds(self):
        if self.clock.now != self.seen_at:  # looking now would do the purging that the next plan must do
            self.seen_at = self.clock.now
            return
        exact = [(g, n, self.naive.total((g, n))) for g in self.groups for n in self.names[1:3]]
        listing = [ops.step(ops.LIST, group) for group in self.groups]
        self.compare([(ops.CHECK, g, n, 1, total, 0, None) for g, n, total in exact] + listing, "probe")
        for group, name, total in exact:
            if total:
                self.compare([(ops.CHECK, group, name, 1, total, 1, None)], "probe")

    def teardown(self):
        self.store.close()


def test_random_plans_get_the_naive_answers(new_store_url):
    run_state_machine_as_test(
        lambda: Plans(new_store_url()),
        settings=settings(max_examples=EXAMPLES, stateful_step_count=30),
    )


def test_a_wait_is_exact_until_too_many_entries_must_expire(store_url, clock):
    size = WAIT_SCAN + 10
    with closing(open_store(store_url, clock)) as store:
        for n in range(size):
            assert store.apply([(ops.TAKE, "g", "w", n + 1, size, 1, None)], f"h{n}") is None
        waits = [
            store.apply([(ops.TAKE, "g", "w", 999, size, weight, None)], "late").wait
            for weight in (1, WAIT_SCAN, WAIT_SCAN + 1, size + 1)
        ]
    assert waits == [1, WAIT_SCAN, 999, None]


def test_a_refusal_takes_back_from_a_group_that_the_plan_cleared(store_url, clock):
    plan = [(ops.TAKE, "g", "w", 60, 1, 1, None), ops.step(ops.CLEAR, "g"), ops.expect("g", "r", "v")]
    with closing(open_store(store_url, clock)) as store:
        assert store.apply(plan, "h").failed == plan[2]
