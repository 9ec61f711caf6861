"""Running text as sentences, and sentences as adjacent pairs."""

from collections.abc import Sequence

Span = tuple[int, int]


def sentence_spans(text: str) -> list[Span]:
    """Where each sentence starts and ends, without the space around it. A blank line always ends one."""
    try:
        from sentencex import segment
    except ImportError as error:
        raise ImportError("splitting a text into sentences needs `pip install sentencex`") from error

    spans: list[Span] = []
    end = 0
    for piece in segment("en", text):
        if sentence := piece.strip():
            start = text.index(sentence, end)
            wordless = spans and not any(letter.isalnum() for letter in sentence)  # such as a closing bracket
            end = start + len(sentence)
            spans.append((spans.pop()[0] if wordless else start, end))
    return spans


def pairs_in_context(sentences: Sequence[str], context: int) -> list[list[str]]:
    """For each boundary, the sentence before it and the one after it, each with `context` more on its far side."""
    return [
        [" ".join(sentences[max(0, after - 1 - context) : after]), " ".join(sentences[after : after + 1 + context])]
        for after in range(1, len(sentences))
    ]
