"""Builders of scripted calls."""

import itertools

from tests.builders import make_tone
from tools.scripted_asterisk import ScriptedCall

UTTERANCE_PCM = make_tone(0.1, 440).tobytes()
SECRET = "correct (horse) battery"
# Left by an earlier run on the channel.
STALE_VARIABLES = {"VOXSKIM_RESULT": "accept", "VOXSKIM_LLR": "9.00"}


def run_call(
    address, action="verify", identity="4711", utterances=None, call_class=ScriptedCall, **options
):
    options["variables"] = (
        STALE_VARIABLES | {"VOXSKIM_SECRET": SECRET} | options.get("variables", {})
    )
    return call_class(
        address, action, identity, utterances or itertools.repeat(UTTERANCE_PCM), **options
    ).run()


def build_reply_script(verb, reply):
    """Return a script that executes each `verb` command but sends `reply` for it."""

    def script(call, words):
        if words[0] == verb:
            call.execute_command(words)
            return reply
        return None

    return script


def build_step_script(step_index, on_step):
    """Return a script that calls `on_step` when command number `step_index` arrives."""
    return lambda call, words: on_step(call) if len(call.commands) == step_index + 1 else None


def list_played_prompts(call):
    return [words[2] for words in call.commands if words[0] == "STREAM" and words[2] != "beep"]
