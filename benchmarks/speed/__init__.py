"""Time skpas against its peers in Python and R. Run ``python -m benchmarks.speed --help``.

To profile one workload::

    from benchmarks.speed.registry import get_skpas_call

    prepare, call = get_skpas_call("ordinal fit, 5 mixed str, 8 categories", 4800)
    call_input = prepare()  # Not timed: a fresh frame, or a model fitted to one.
    call(call_input)
"""
