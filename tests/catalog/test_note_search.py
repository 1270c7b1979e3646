from tests.catalog.harness import CASE_NAME

NOTES = [
    (1, "Payment is due at the Café by the LIGHTHOUSE."),
    (2, "The lighthouse keeper called ???"),
    (2, "A second payment, 100% in cash"),
    (3, "Łódź: Ёжик 明天在北京见面"),
]
EXPECTED_IDS_BY_TEXT = {
    "lighthouse payment": [1],  # recording 2 has the words in different notes
    "PAYMENT lighthouse": [1],
    "cafe": [1],
    "cafe\u0301 due": [1],
    "lighthouse": [1, 2],
    "house": [1, 2],
    '"lighthouse keeper"': [2],
    '"keeper lighthouse"': [],
    "keeper OR cafe": [1, 2],
    "lighthouse submarine": [],
    "ежик lodz 北京": [3],
    "???": [2],
    "%": [2],
    "_": [],
    "MP3 call4": [4],
}


def test_text_matches_words_in_any_order_case_and_accents(full):
    for recording_id, text in NOTES:
        parent = f"{CASE_NAME}/recordings/{recording_id}"
        full.analyst.CreateNote(parent=parent, note={"text": text})
    actual = {text: full.search_recording_ids(text=text) for text in EXPECTED_IDS_BY_TEXT}
    assert actual == EXPECTED_IDS_BY_TEXT
