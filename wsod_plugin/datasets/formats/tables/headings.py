"""The meaning of a column's heading. Patterns match its lower-case words, joined by spaces."""

import re

from ..records import split_words

_TAG_WORD = (
    r'(tags?|labels?|class(es)?|class ?names?|categor(y|ies)|keywords?|objects?|species|choices?|'
    r'findings?|annotations|taxonomy)'
)
# The whole heading says "tags": label, Class Names, tag(s), label 2, category_id.
TAGS = re.compile(
    rf'((image|photo|object) )?{_TAG_WORD}( s)?( ?(names?|ids?|idx|index))?(?P<number> \d+)?'
)
# The heading ends in such a word: Finding Labels, animal_class.
QUALIFIED_TAGS = re.compile(rf'(?!(num|n|number|count|no|total|has|is) ).* {_TAG_WORD}( names?)?')
IMAGE = re.compile(r'(.* )?(file|image|img|photo|pic|path|fname|frame|url)\w*( .*)?|id|name')
SPLIT = re.compile(r'(data ?(set)? )?(split|subset|set|partition|usage|phase)( name)?|dataset')
# Beside a column of tags, these say whether the row's tag applies.
PRESENCE = re.compile(
    r'((is|label|tag) )?(present|presence|exists?|visible|seen|observed|detected|found|positive|'
    r'applies|contains)|in (image|photo)|has (tag|label|object)'
)
ABSENCE = re.compile(r'(is )?(absent|absence|negative|not present)')
CONFIDENCE = re.compile(r'((label|tag) )?(confidence( score)?|conf|probability|prob|count)')
# These say so only if they are yes/no columns that differ between the rows of one image.
WEAK_PRESENCE = re.compile(r'score|value|(ground )?truth|gt|answer|result|status|flag|target')
# These are never classes, whatever their values.
BOOKKEEPING = re.compile(
    r'|#|no|nr|row|index|idx|unnamed \d+|(.* )?(id|uuid)|annotator|lead time|agreement|'
    r'((image|img) )?(width|height)|(k ?)?fold|(is )?(valid|val|validation|test|testing|training)|'
    r'is train|(is )?(verified|reviewed|checked|labell?ed|annotated|difficult|occluded|truncated|'
    r'crowd|group of|depiction|inside)|iscrowd|(b ?box )?([xy] ?(min|max|[12])|[xywh])|b ?box(es)?'
)
# These are not tags, unless their values are yes and no: a camera and a date are also objects.
METADATA = re.compile(
    r'(.* )?(date|time|timestamp|datetime|year|at|by|url|link|path|size|bytes|hash|checksum)|'
    r'md 5|sha \d+|notes?|comments?|remarks?|description|caption|text|title|source|licen[cs]e|'
    r'credits?|copyright|attribution|photographer|author|owner|user(name)?|creator|reviewer|'
    r'labell?er|camera|device|location|site|lat(itude)?|lon(gitude)?|lng|folder|directory|format'
)


def get_heading_key(heading: str) -> str:
    """Return the text that the patterns of this module match."""
    return ' '.join(split_words(heading)) or heading.strip()
