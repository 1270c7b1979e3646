from voxskim.formats.subtitles import (
    MACHINE_TEXT_NOTICE,
    Cue,
    format_srt,
    format_text,
    format_webvtt,
)

CUES = [Cue(3599.9996, 3601.5, "A<b>", "x --> <i>y</i>\n\n& {z}\x1b"), Cue(2, 2, "B", "ok")]


def test_srt_has_no_markup_or_extra_cues():
    notice, first, second = format_srt(CUES).removesuffix("\n\n").split("\n\n")
    assert MACHINE_TEXT_NOTICE in notice
    number, times, text = first.split("\n")
    assert (number, times) == ("2", "01:00:00,000 --> 01:00:01,500")
    assert not set(text) & set("<>{}\x1b")
    assert second == "3\n00:00:02,000 --> 00:00:02,001\nB: ok"


def test_webvtt_escapes_speaker_and_text():
    assert format_webvtt(CUES[:1]) == (
        f"WEBVTT\n\nNOTE {MACHINE_TEXT_NOTICE}\n\n01:00:00.000 --> 01:00:01.500\n"
        "<v A&lt;b&gt;>x --&gt; &lt;i&gt;y&lt;/i&gt; &amp; {z}\\x1b\n\n"
    )


def test_text_has_one_line_per_cue():
    assert format_text(CUES).splitlines()[1:] == [
        "[59:59] A<b>: x --> <i>y</i> & {z}\\x1b",
        "[0:02] B: ok",
    ]
