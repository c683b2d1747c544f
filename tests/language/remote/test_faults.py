import copy
import gc
import os
import signal
import threading

import pytest

from rlkit.common.errors import BackboneError
from rlkit.language.remote.backoff import FIRST, LONGEST
from tests.language.remote.double import (
    COST,
    PRICES,
    answer,
    ask,
    backbone_for,
    drop,
    echo,
    error,
    hang,
    trickle,
)

NOON = "Mon, 01 Jan 2024 12:00:00 GMT"
one_protocol = pytest.mark.parametrize("protocol", ["openai"])


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "3", "retry-after-ms": "2250"}, 2.25),
        ({"Retry-After": "Mon, 01 Jan 2024 12:01:30 GMT", "Date": NOON}, 90),
        ({"Retry-After": "Mon Jan  1 12:01:30 2024", "Date": NOON}, 90),
        ({"Retry-After": NOON}, 0),
        ({"Retry-After": "soon"}, 0),
        ({"Retry-After": "-5", "retry-after-ms": "nan"}, 0),
    ],
)
def test_a_rate_limit_is_waited_out_for_as_long_as_it_asks(make, double, waits, headers, seconds):
    double.script = [error(429, headers=headers)]
    assert make().complete([ask("a")], max_tokens=5) == ["a"]
    (wait,) = waits
    assert seconds + FIRST / 2 <= wait <= seconds + FIRST


def test_waits_double_with_jitter_up_to_a_limit_and_then_the_error_is_raised(make, double, waits):
    double.otherwise = error(503, "Overloaded")
    backbone = make(retries=9, prices=PRICES)
    with pytest.raises(BackboneError, match=r"failed \(HTTP 503\), after 10 tries: Overloaded"):
        backbone.complete([ask("a")], max_tokens=5)
    shares = [wait / min(FIRST * 2**n, LONGEST) for n, wait in enumerate(waits)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert (len(set(shares)), len(double.calls), backbone.spent) == (9, 10, 0)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (error(429, headers={"Retry-After": "3600"}), "limiting the rate.*3600 s.*max_wait"),
        (answer(429, {"error": {"message": "No", "code": "insufficient_quota"}}), "no credit"),
        (error(404, "Unknown"), "has no model 'model'"),
        (error(400, "Model Not Exist"), "has no model 'model'"),
        (answer(400, [{"error": {"message": "API key not valid"}}]), "wants a key.*not valid"),
        (error(400, "`temperature` is deprecated"), "add 'temperature' to omit"),
        (answer(422, {"message": {"detail": "top_z"}}), "refused the request.*top_z"),
        (error(400, "prompt is too long"), "no room for even the shortest chat.*max_tokens"),
    ],
    ids=["long wait", "credit", "404", "model", "key", "temperature", "field", "no room"],
)
def test_what_waiting_cannot_mend_is_named_at_once(make, double, waits, step, complaint):
    double.otherwise = step
    with pytest.raises(BackboneError, match=complaint):
        make().complete([ask("a")], max_tokens=5)
    assert (len(double.calls), waits) == (1, [])


@one_protocol
@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8 tokens.",
        "The input token count (9) exceeds the maximum number of tokens allowed (8)",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "prompt is too long: 9 tokens > 8 maximum",
    ],
)
def test_each_servers_way_of_saying_too_long_shortens_the_chat(make, double, message):
    double.script = [error(400, message)]
    (sent,) = make(retries=0).complete([ask("a" * 100)], max_tokens=5)
    assert len(sent) < 100


def reply_with(**usage):
    return {"choices": [{"message": {"content": "a"}}], "content": [], "usage": usage}


@pytest.mark.parametrize(
    "body",
    [
        b"<html>Sign in</html>",
        b"\xff\xfe\xfd",
        b"",
        [],
        {"choices": [], "content": 3, "usage": {"prompt_tokens": 1, "input_tokens": 1}},
        reply_with(),
        reply_with(prompt_tokens=-9, completion_tokens=1, input_tokens=-9, output_tokens=1),
        reply_with(prompt_tokens=1, completion_tokens="1", input_tokens=1, output_tokens="1"),
    ],
    ids=["html", "bytes", "empty", "list", "no text", "no counts", "negative", "text counts"],
)
def test_a_malformed_reply_is_tried_again_and_then_named(make, double, body):
    double.otherwise = answer(200, body)
    backbone = make(retries=1)
    with pytest.raises(BackboneError, match="not a reply with counts of tokens, after 2 tries"):
        backbone.complete([ask("a")], max_tokens=5)
    assert backbone.usage.requests == 0


@pytest.mark.parametrize("step", [hang, trickle])
def test_a_slow_server_is_given_up_on_and_may_have_billed(make, double, step):
    double.otherwise = step
    backbone = make(timeout=0.3, retries=0, prices=PRICES)
    with pytest.raises(BackboneError, match=r"no answer within 0\.3 s.*timeout"):
        backbone.complete([ask("a")], max_tokens=5)
    assert backbone.usage.cost == 0 < backbone.spent


def test_a_dropped_connection_is_tried_again(make, double):
    double.script = [drop, answer(200, b"{", {"content-length": 99})]
    assert make().complete([ask("a")], max_tokens=5) == ["a"]


def test_after_a_failure_requests_in_flight_are_counted_and_no_more_are_sent(make, double):
    both, refused = threading.Barrier(2), threading.Event()

    def refuse(call):
        both.wait(60)
        error(400)(call)

    def finish_late(call):
        both.wait(60)
        refused.wait(60)
        echo(call)

    double.script = [refuse, finish_late]
    backbone = make(max_concurrent=2, prices=PRICES)
    connection = backbone._opened()[1].connection
    describe = connection.error
    connection.error = lambda *args: refused.set() or describe(*args)
    with pytest.raises(BackboneError, match="refused the request"):
        backbone.complete([ask("a")] * 6, max_tokens=5)
    assert (len(double.calls), backbone.usage.requests) == (2, 1)
    assert backbone.spent == pytest.approx(COST)


def test_max_concurrent_requests_run_at_once_and_replies_keep_their_order(make, double):
    three, answered, crowds = threading.Barrier(3), [], []

    def together(call):
        three.wait(60)
        crowds.append(len(double.calls) - len(answered))
        three.wait(60)
        answered.append(call)
        echo(call)

    double.otherwise = together
    texts = [str(n) for n in range(12)]
    assert make(max_concurrent=3).complete([ask(t) for t in texts], max_tokens=5) == texts
    assert set(crowds) == {3}


def test_ctrl_c_ends_the_wait_and_the_backbone_works_afterwards(make, double):
    double.script = [echo, lambda call: (os.kill(os.getpid(), signal.SIGINT), hang(call))]
    backbone = make(max_concurrent=1, prices=PRICES)
    with pytest.raises(KeyboardInterrupt):
        backbone.complete([ask("a")] * 5, max_tokens=5)
    assert (len(double.calls), backbone.usage.requests) == (2, 1)
    assert backbone.spent > backbone.usage.cost
    assert backbone.complete([ask("b")], max_tokens=5) == ["b"]


def test_its_thread_ends_when_it_is_closed_or_dropped(protocol, double):
    def threads():
        return {thread for thread in threading.enumerate() if thread.name == "rlkit-remote"}

    others, backbone = threads(), backbone_for(protocol, double.url)
    backbone.complete([ask("a")], max_tokens=5)
    twin = copy.deepcopy(backbone)
    twin.complete([ask("a")], max_tokens=5)
    assert (backbone.usage.requests, twin.usage.requests, len(threads() - others)) == (1, 2, 2)
    backbone.close()
    del twin
    gc.collect()
    assert not threads() - others
