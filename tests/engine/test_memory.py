import gc
import tracemalloc

from support import play

POLICY = """
    session: {idle: 2h}
    tools:
      read: {marks: [m], limits: [{max: 1000000, every: 1m, per: all}, {max: 9, every: 1h, per: args.n}]}
      pay: {retry: side_effecting, idempotency: {key: [args.n], ttl: 1h}}
"""


def test_memory_follows_the_live_sessions(load, clock):
    engine = load(POLICY, store="memory://")

    def traffic(numbers):
        for n in numbers:
            clock.now += 60
            assert play(engine, "read", {"n": n}, session=str(n)).ok
            assert play(engine, "pay", {"n": n}, session=str(n)).ok
            play(engine, "nope", {"n": n}, session=str(n))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = traffic(range(500)), traffic(range(500, 2000))
    finally:
        tracemalloc.stop()
    assert late < early * 1.2
