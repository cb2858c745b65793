"""Every key, with the defaults for your own data: `wel run --data FILE`.

`base:best` adds a large encoder. `base:paper` is the system of Huang et al. (2025), and `base:fast`
is their method on a small encoder. The other configs start from these.
"""

import optax
from ml_collections import ConfigDict, FieldReference

GRID = (0.0, 1e-4, 1e-3, 0.01, 0.1, 1.0)
METRICS = ("js", "kl", "tv", "brier", "ece", "soft_f1", "entropy_correlation", "annotator_f1")


def part(name: str) -> FieldReference:
    """A key that takes a built-in part's name, or your own function: see docs/parts.md."""
    return FieldReference(name, field_type=object)


def automatic() -> FieldReference:
    """A key that takes a number, or `auto` for the one that suits the encoder."""
    return FieldReference("auto", field_type=object)


def get_config(variant: str = "") -> ConfigDict:
    # docs/reference/config.md is made from the comment on or above each line.

    config = ConfigDict()
    config.variants = ("paper", "fast", "best", "full")  # What may follow a colon in --config.
    config.seed = 0  # Seeds the views, the training and the search.
    config.require_accelerator = False  # Fail rather than fall back to the CPU.
    config.cpu_minutes = 0.0  # Minutes per member and epoch on two cores, to warn of a long run.
    config.examples = ()  # Texts whose predictions `wel run` prints at the end.
    # Your own values. A function of yours gets each one that it has an argument for.
    config.params = ConfigDict()
    config.linear = True  # Add a member: logistic regression on character n-grams.
    # More groups of members, by name. Each lists its changes to text, encoder, members and train.
    config.groups = ConfigDict()

    # What is read, and how it is split. `wel run --help` explains the keys that are also flags.
    config.data = data = ConfigDict()
    data.name = ""  # A dataset: the name of one of the other configs.
    data.files = ()  # Your own annotation files, as with --data.
    data.dev = ()  # The files of the dev split, as with --dev.
    data.test = ()  # The files of the test split, as with --test.
    data.text = ()
    data.item = ()
    data.annotator = ""
    data.label = ()
    data.counts = ()
    data.multi_label = False
    data.empty = ""
    data.also = ()
    data.split = ""
    data.group = ""
    data.exclude = ()
    data.drop = ()
    data.merge = ()
    data.order = ()
    data.repeats = "keep"
    data.people = ""
    data.machine = ()
    data.confidence = ()
    data.encoding = ""
    data.seed = 0  # Seeds the split and the ties, so that `seed` changes neither.
    data.dev_share = 0.15  # The share of the items to hold out as dev, where the data has no split.
    data.test_share = 0.15  # The share to hold out as test.
    data.unseen_share = 0.0  # The share of the annotators whose labels only test keeps.
    data.draw = "stable"  # Items keep their split as data is added. `stratified` balances classes.
    data.join_near_duplicates = True  # Keep retweets, edited copies and templates in one split.

    config.text = text = ConfigDict()  # How a text becomes an encoder's tokens.
    text.clean = "none"  # `ascii` is the paper's cleaning. `arabic` and `letters` keep more.
    text.join = "auto"  # Encode two fields as a pair, and join more. Or `concat`, or `last`.
    text.max_length = 128  # Cut texts to this many tokens.
    text.windows = 1  # Read up to this many pieces of `max_length` tokens, and pool them.

    config.encoder = encoder = ConfigDict()  # The pretrained model that the members start from.
    # A folder, a Hugging Face name, or NAME@REVISION. `auto` picks a MiniLM for the texts'
    # language, and `auto-large` picks RoBERTa or XLM-R. With a `members.kind` of `frozen`,
    # both pick MPNet or XLM-R-large.
    encoder.name = "auto"
    encoder.pooling = "mean"  # Classify the mean of the tokens' states, or the `cls` token's.

    config.members = members = ConfigDict()  # The main group of the ensemble's members.
    # `encoder` is fine-tuned, `frozen` has only a head fitted, and `linear` reads n-grams. `auto`
    # is `encoder`, but `frozen` with folds on up to 1,000 items, unless a fine-tuning key is set.
    members.kind = "auto"
    members.count = 0  # With 0, one encoder learns the soft labels. The paper has 10 members.
    members.view = part("random")  # The labels that each member learns from. Or `topann`, `soft`.
    # With 2 or more, each is trained so many times on train and dev, less one fold each time.
    members.folds = 0
    # The last layer. Or `per_annotator`, `annotator_embedding`, or your own Flax module.
    members.head = part("crowd")
    # Members share the lower layers. `independent` is the paper's way. With `adapters` they are
    # independent too, as low-rank changes to one frozen encoder.
    members.trunk = "shared"
    members.rank = 8  # The rank of the adapters.
    members.layers = 1  # How many top layers each member trains on a shared trunk.
    members.epochs = 1  # For how many epochs it trains them.
    members.learning_rate = automatic()  # The peak rate of those top layers.
    members.weight_decay = 0.01  # Their weight decay.

    config.train = train = ConfigDict()  # Fine-tuning a whole encoder: a member, or the trunk.
    train.epochs = 3  # The most epochs. Each member is kept at its best one on dev.
    # The metric that picks that epoch. Or `md`, `f1`, `macro_f1`, or `calibrated_ce`, which is CE
    # at the member's best temperature.
    train.select = "ce"
    train.patience = 0  # Above 0, a member stops after this many epochs without a better one.
    train.batch_size = 16  # Items per step, on average.
    train.learning_rate = automatic()  # The peak, after the warm-up. It then falls linearly to 0.
    train.weight_decay = 0.01  # AdamW's decay of the dense layers' kernels.
    train.warmup = 0.1  # Below 1 it is a share of the steps, and from 1 up a number of steps.
    train.clip = 1.0  # Scale gradients down to at most this norm.
    train.dropout = automatic()  # The share of the activations that training drops.
    train.loss = optax.softmax_cross_entropy  # Maps (logits, labels) to a loss per item.
    train.optimiser = part("adamw")  # With its schedule, from the rate, decay and warm-up above.
    train.item_weights = part("equal")  # Or by the item's annotators' `annohard` or `annosoft`.
    train.also_weight = (0.5,)  # Of each --also question's loss: one number, or one for each.
    train.precision = "auto"  # The fastest of `float32`, `bfloat16` and `float16` on the device.
    train.attention = "auto"  # Use the fused kernel where it works. Or `plain`, or `fused`.
    train.accumulate = 1  # Take each batch in this many pieces, to save memory.
    train.remat = False  # Recompute activations, to save memory.
    train.checkpoint_minutes = 10.0  # Save the progress at least this often.

    config.machines = machines = ConfigDict()  # How a run with --machine learns from its labels.
    machines.teach = True  # Items that only machines labelled train members of their own.

    # The coefficient of each term in the joint loss, which the search minimises on dev.
    config.loss = ConfigDict({"f1": 1.0, "ce": 1.0, "md": 1.0, "l2": 1.0})
    config.loss.update(dict.fromkeys(("macro_f1", "kl", "js", "brier", "ece", "wasserstein"), 0.0))
    config.terms = ConfigDict()  # Your own terms by name: functions of (probs, targets, weights).
    # Further figures to report, which change no model. Turn one on, or add a function like a term.
    config.metrics = ConfigDict(dict.fromkeys(METRICS, False))

    config.search = search = ConfigDict()  # The paper's search for the members' weights.
    search.optimiser = part("sep_cma_es")  # The strategy. docs/parts.md lists the others.
    search.population = 16  # Candidates per generation.
    search.generations = 60  # How many generations a search has.
    search.seeds = 1  # Search each setting this many times, and keep the best.
    search.prune = 1e-3  # Drop members whose weight is at most this, and search again.
    search.weights = ()  # Use these weights, one per member, and do not search.

    config.readout = readout = ConfigDict()  # How the members' predictions become one.
    # How the weights are chosen. `search` minimises the joint loss, `calibrated` fits each group's
    # weight for CE, and `average` gives every member the same.
    readout.method = "calibrated"
    readout.calibrate = True  # After a search, also fit a temperature and a class bias for CE.
    readout.shrink = 3.0  # How firmly calibration is held to equal weights and no change.

    config.annotators = annotators = ConfigDict()  # Predicting one person, or a panel.
    annotators.model = True  # Learn how each named annotator differs. The crowd stays as it is.
    annotators.shrink = 0.0  # How firmly each is held to the crowd. With 0, dev chooses.
    annotators.profiles = ""  # A file of what is known of them, as with --profiles.
    annotators.traits = ()  # Its columns to use, or with no file the annotations', as with --trait.

    config.sweep = sweep = ConfigDict()  # For `wel sweep`.
    # The coefficients to try for each term. A term that is not here keeps its own from `loss`.
    sweep.grid = ConfigDict(dict.fromkeys(("f1", "ce", "md", "l2"), GRID))
    # Draw this many settings in place of the whole grid. A coefficient is log-uniform over its
    # positive range, and 0 as often as in the grid.
    sweep.sample = 0
    sweep.sizes = ()  # Also try ensembles of these sizes.
    sweep.subsets = 10  # Average each size over this many seeded subsets of the members.
    sweep.select = "ce"  # The dev metric that picks the best setting.
    sweep.plots = True  # Draw the plots.

    config.threshold = threshold = ConfigDict()  # Rules for acting on a prediction.
    # The class to catch, or several, as in 4,5. By default the rarest, or if multi-label, each.
    threshold.label = ""
    threshold.recall = 0.0  # The share of that class to catch. Dev picks the threshold.
    threshold.precision = 0.0  # Or the share of what gets its label that must have it.
    threshold.at = 0.0  # Or the threshold itself, from the report's table.
    threshold.error = 0.0  # The most wrong labels to allow among the items that `predict` accepts.
    # How sure to be that the recall, the precision and the error hold on new items. Or 0.
    threshold.confidence = 0.9

    config.study = study = ConfigDict()  # For `wel study`.
    study.seeds = 1  # It repeats itself with this many seeds.

    config.tune = tune = ConfigDict()  # For `wel tune`.
    tune.target = "encoder"  # Tune the `train` section, or the `members` on a shared trunk.
    tune.trials = 10  # How many settings to try.
    tune.learning_rate = (1e-6, 1e-4)  # The lowest and the highest rate to try.
    tune.epochs = (2, 5)  # The fewest and the most epochs.
    tune.warmup = (1, 500)  # The fewest and the most steps of warm-up.
    tune.batch_size = (4, 8, 16, 32, 64)  # The batch sizes to choose from.
    tune.member_rates = (3e-5, 1e-4, 3e-4, 1e-3)  # For `members`: the rates to try.
    tune.member_decays = (0.01, 0.1)  # The decays to try with each of those.
    tune.member_seeds = 2  # How many members score each setting.

    config.baselines = baselines = ConfigDict()  # For `wel baselines`.
    baselines.full = variant == "full"  # Run every cell of the grid, and tune each.
    baselines.features = ()  # The features to run. By default, all that are at hand.
    baselines.learners = ()  # The learners to run. By default, all.
    baselines.vectors = ConfigDict()  # Word-vector files, by name.
    baselines.vectors.update(
        dict.fromkeys(("crawl", "news", "arabic", "extvec", "glove", "twitter", "turian"), "")
    )
    baselines.vectors.own = ""
    baselines.encoder = "auto"  # Its token embeddings make the `tokens` feature. Empty for none.
    baselines.language = "auto"  # For stemming: a Snowball language such as english, or `none`.
    baselines.combine = "sum"  # An item's weight is the sum of its annotators' scores, or `mean`.
    baselines.splits = 1  # Average the scores of this many 70/30 splits.
    baselines.jobs = -1  # Processes to use. -1 is one per core.

    config.hosts = hosts = ConfigDict()  # Training on several machines.
    hosts.coordinator = ""  # HOST:PORT of the first process, or `auto` on SLURM and TPU pods.
    hosts.count = 1  # How many processes there are.
    hosts.index = 0  # Which of them this is, from 0.
    hosts.timeout = 120.0  # Seconds to wait for the others to join.

    if variant:
        members.kind = "encoder"
    if variant in ("paper", "fast", "full"):
        members.count = 10
        config.linear = False
        readout.method = "search"
        readout.calibrate = False
    if variant == "paper":
        text.clean = "ascii"
        encoder.name = "google-bert/bert-base-uncased"
        encoder.pooling = "cls"
        members.trunk = "independent"
        train.learning_rate = 2e-5
        train.epochs = 20
        train.patience = 3
    if variant == "best":
        config.groups.small = {
            "encoder": {"name": "auto"},
            "train": {"epochs": 3, "learning_rate": automatic()},
        }
        config.groups.frozen = {"members": {"kind": "frozen"}}
        encoder.name = "auto-large"
        members.count = 1
        members.view = "soft"
        members.trunk = "independent"
    return config
