"""The usual names of columns, as `cells.column_key` spells them, and some usual words in cells."""

import re

# Exact names of columns.

TEXT = (
    "text",
    "sentence",
    "comment",
    "tweet",
    "review",
    "post",
    "message",
    "content",
    "body",
    "utterance",
    "comment_text",
    "tweet_text",
    "review_text",
    "document",
)
"""A column of texts."""

PAIRS = (
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("premise", "hypothesis"),
    ("text1", "text2"),
    ("text_1", "text_2"),
    ("text_a", "text_b"),
    ("question1", "question2"),
)
"""The two columns of a pair of texts."""

CONTEXT = (
    "target",
    "aspect",
    "topic",
    "entity",
    "query",
    "claim",
    "hypothesis",
    "context",
    "reply",
)
"""A second text, which may be as short as one word."""

ITEM = (
    "item_id",
    "instance_id",
    "task_id",
    "text_id",
    "comment_id",
    "tweet_id",
    "sentence_id",
    "review_id",
    "post_id",
    "item",
    "task",
    "id",
    "_id",
)
"""A column of item ids, from the likeliest name to the least likely."""

_PEOPLE = ("annotator", "worker", "rater", "coder", "labeler", "labeller", "judge")
_PEOPLE_SUFFIXES = ("", "_id", "id", "_name", "s", "_ids")
ANNOTATOR = tuple(person + suffix for person in _PEOPLE for suffix in _PEOPLE_SUFFIXES)
"""A column that says who judged, such as `rater` or `worker_id`."""

USER = ("user", "user_id", "userid", "users", "username")
"""A column that may say who judged, but may also name a text's author."""

LABEL = (
    "label",
    "annotation",
    "rating",
    "answer",
    "judgement",
    "judgment",
    "vote",
    "label_id",
    "labels",
    "annotations",
    "ratings",
    "answers",
    "votes",
    "annotator_labels",
)
"""A column of labels, or of lists of labels."""

_PAIR_HALVES = tuple(name for pair in PAIRS for name in pair)
USUAL = frozenset([*TEXT, *_PAIR_HALVES, *ITEM, *ANNOTATOR, *USER, *LABEL, "split"])
"""Every name that suggests a role by itself."""

STATUS = ("status", "annotation_status", "response_status", "assignment_status", "answer_status")
"""A column that says whether an answer stands."""

# Patterns of names. `(?<![a-z])` and `(?![a-z])` match a word's ends, even beside an underscore.

ANNOTATOR_COLUMN = re.compile(rf"({'|'.join(_PEOPLE)}|ann|a|r|label|annotation|rating)[_.-]?\d+")
"""One numbered annotator's labels, such as `rater_1`, `a2` or `label3`."""

NAMED_ANNOTATOR = re.compile(rf"({'|'.join(_PEOPLE)})[_.].+")
"""One named annotator's labels, such as `rater_ann`."""

LABEL_WORD = re.compile(
    r"(?<![a-z])(label|annotation|rating|answer|judge?ment|correction)(?![a-z])"
)
"""A column that is named as someone's labels, such as `new_label` or `my_answer`."""

COUNT_COLUMN = re.compile(r"(counts?|votes?|n|num)[_.].+|.+_(count|votes)")
"""A count, such as `n_rude`, `votes.rude` or `rude_count`."""

METADATA = re.compile(
    r"^(?!votes?[_.]).*(?<![a-z])(like|share|retweet|repl(y|ie)|comment|view|follower|favou?rite"
    r"|upvote|downvote|word|char|character|token)(s|_count)$"
)
"""A count that is about the text and is no class's votes, such as `num_likes` or `word_count`."""

DECOY = re.compile(
    r"(?<![a-z])(gold|maj|majority|consensus|final|total|sum|mean|agreement|count|ids?|name|age"
    r"|gender|pred|predicted|model|annotators|raters|votes|labels|confidence|notes?"
    r"|suggestions?|predictions?|llm|gpt|certainty)(?![a-z])"
)
"""A column that stands beside the annotators' columns but is not one, such as `label_gold`."""

AGGREGATE = re.compile(
    r"(?<![a-z])(gold|golden|maj|majority|consensus|final|mean|median|truth|true|adjudicated)(?![a-z])"
)
"""A column with the one answer that was settled on, such as `label_gold`."""

MODEL = re.compile(
    r"model|predict|suggest|gpt|claude|gemini|llama|(?<![a-z])(llm|pred|machine|auto|ai)(?![a-z])"
)
"""A column of a model's labels, such as `gpt_label` or `ModelPrediction`."""

PLAINLY_A_MODEL = re.compile(
    r"(?<![a-z0-9])((chat)?gpt|llms?|openai|gemini|llama|mi[sx]tral|qwen|deepseek)(?![a-z])"
    r"|(?<![a-z0-9])(claude|gemma|grok|phi)[_.-]?(\d|opus|sonnet|haiku)"
    r"|^(model|machine|ai)[_.-]?(label|prediction|annotation|answer|rating)s?$"
)
"""A name that no person has, such as `gpt-4o` or `llm_label`. Claude and Gemma are people too."""

NUMBERING = re.compile(
    r"(?<![a-z])(run|seed|fold|index|idx|n|num|count|total|sum|age|gender)(?![a-z])"
)
"""A column whose small numbers are no labels, though they may look like them."""

MEASURE = re.compile(
    r"^_|^unnamed|^column_\d|(_at|_by|time|stamp|seconds|score)$"
    r"|(?<![a-z])(time|date|duration|score|prob|probability|trust|status|split|id)s?(?![a-z])"
)
"""A column that is about a judgement and is not its label, such as `created_at` or `trust`."""

REMARK = re.compile(
    r"(comment|note|reason|reasoning|rationale|explanation|feedback|justification|why)s?$"
)
"""An annotator's own words about a judgement, such as `comments` or `rationale`."""

DOUBT = re.compile(r"confiden|certainty|how_(sure|certain)")
"""How sure an annotator was, such as `confidence`."""

ROUND = re.compile(r"(?<![a-z])(round|session|phase|pass|wave|batch|stage|attempt)(?![a-z])")
"""A column that tells an annotator's judgements of one item apart, such as `round` or `batch`."""

RECORD = re.compile(
    r"(annotation|assignment|judge?ment|response|record)_?id|timestamp|(created|submitted)_at"
)
"""A column that tells one judgement from its annotator's next one, such as `assignment_id`."""

# Words in cells.

SPLITS = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
    "testing": "test",
}
"""The split that each usual word stands for."""

VOID = ("draft", "discarded", "rejected", "tainted", "cancelled")
"""The statuses of an answer that is no judgement."""

MISSING = ("na", "n/a", "nan", "null")
"""Labels that may stand for a missing value."""
