"""Data and accessors that the tests of reports share."""

from skpas.datasets import make_swallows

SWALLOWS = make_swallows(16)[["id", "group", "time", "age", "pas"]]
SWALLOWS["id"] = "MRN" + (SWALLOWS["id"] + 7300).astype(str)


def get_section_blocks(generated_report, title, block_type=object):
    (section,) = [section for section in generated_report.content.sections if section.title.endswith(title)]
    return [block for block in section.blocks if isinstance(block, block_type)]


def get_section_text(generated_report, title):
    return " ".join(get_section_blocks(generated_report, title, str))
