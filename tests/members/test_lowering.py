"""The real programs, lowered for CUDA and TPU with the settings that `auto` picks there.

Lowering needs no such device. It finds what JAX and cuDNN's rules refuse, and shows the precision
of every product.
"""

import itertools
import re
from types import SimpleNamespace

import jax
import pytest
import toy
from conftest import refused
from jax._src import pjit
from jax._src.cudnn import fused_attention_stablehlo as cudnn

import wel_jax
from wel_jax import load_config
from wel_jax.members import attention, forward, loop, step
from wel_jax.models import precision
from wel_jax.search import evolution


class Lowered(BaseException):
    """Carries a program's text out of the code that would have run it."""


@pytest.fixture(params=["cuda", "tpu"])
def platform(request, monkeypatch):
    """Make the package believe that it has an A100 or a TPU."""
    backend = {"cuda": "gpu", "tpu": "tpu"}[request.param]
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    device = SimpleNamespace(platform=backend, compute_capability="8.0")
    fastest = precision._fastest_on(device)
    monkeypatch.setattr(precision, "_fastest_on", lambda device: fastest)
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda wanted: float(wanted) <= 8)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda wanted: False)
    real = attention.attention_gradient

    def probe(fused):
        def run(x, mask):
            lower(real(fused), request.param, x, mask)
            return real(False)(x, mask)

        return run

    monkeypatch.setattr(attention, "attention_gradient", probe)
    caches = (
        attention.fuses_attention,
        step.make_train_step,
        step.compile_gradients,
        forward.compile_forward,
        evolution._compile,
    )
    for cache in caches:
        cache.cache_clear()
    yield request.param
    for cache in caches:
        cache.cache_clear()


def lower(function, platform, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


def first_program(monkeypatch, platform, module, name, action):
    """The text of the first program from `module.name` that `action` calls."""
    make = getattr(module, name)

    def intercepted(*settings):
        def run(*arguments):
            raise Lowered(lower(make(*settings), platform, *arguments))

        return run

    monkeypatch.setattr(module, name, intercepted)
    with pytest.raises(Lowered) as caught:
        action()
    return caught.value.args[0]


def inexact_products(text):
    """The products of two float32 arrays that a GPU or a TPU would round."""
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    exact = re.compile(r"HIGHEST, HIGHEST|bf16")
    return [product for product in products if not exact.search(product)]


def training_program(monkeypatch, platform, table, encoder, folder, overrides):
    settings = {"encoder.name": str(encoder), "train.epochs": 3, "train.learning_rate": 0.01}
    if "members.trunk" not in overrides:
        settings["members.learning_rate"] = 0.003
    config = load_config("base:fast", settings | overrides)
    run = lambda: wel_jax.train(table, workdir=folder, config=config)  # noqa: E731
    return first_program(monkeypatch, platform, loop, "make_train_step", run)


@pytest.mark.parametrize(
    ("platform", "overrides"),
    [
        *itertools.product(["cuda", "tpu"], [{"train.precision": "float32"}, {}]),
        ("cuda", {"train.batch_size": 3, "encoder.pooling": "cls"}),  # Rows of an odd width.
        ("cuda", {"train.remat": True, "train.accumulate": 2, "text.windows": 2}),
        ("cuda", {"train.precision": "float16", "members.trunk": "adapters", "members.count": 4}),
        ("tpu", {"train.precision": "float16", "members.head": "annotator_embedding"}),
    ],
    indirect=["platform"],
)
def test_the_train_step_lowers(platform, monkeypatch, table, encoder, tmp_path, overrides):
    text = training_program(monkeypatch, platform, table, encoder, tmp_path, overrides)
    chosen = overrides.get("train.precision", "bfloat16")
    assert ("bf16" in text) == (chosen == "bfloat16")
    assert ("xf16" in text) == (chosen == "float16")
    assert ("__cudnn$fmha" in text) == (chosen != "float32" and platform == "cuda")
    assert "fmhaScaleBias" not in text  # That kernel has a dense bias, and gives its gradient.
    assert chosen != "float32" or not inexact_products(text)


@pytest.mark.parametrize(
    ("name", "platform"),
    [("distilbert", "cuda"), ("mpnet", "cuda"), ("deberta-v2", "tpu"), ("modernbert", "cuda")],
    indirect=["platform"],
)
def test_each_familys_step_lowers(platform, monkeypatch, table, tmp_path, name):
    encoder = toy.write_family(tmp_path / "encoder", name)
    text = training_program(monkeypatch, platform, table, encoder, tmp_path / "run", {})
    assert "bf16" in text
    assert ("__cudnn$fmha" in text) == (platform == "cuda" and name.endswith("bert"))


def test_the_tops_step_lowers(folder, platform, monkeypatch, table, encoder):
    members = {"members.count": 3 + 10 * jax.device_count()}
    text = training_program(monkeypatch, platform, table, encoder, folder, members)
    assert "tensor<10x" in text
    assert ("__cudnn$fmha" in text) == (platform == "cuda")


@pytest.fixture
def texts(monkeypatch):
    """By target and program, the CUDA and TPU texts of all that the test goes on to run."""
    lower_for_cpu = pjit._pjit_lower
    texts = {}

    def lower_for_all(jaxpr, *arguments, lowering_platforms, **keywords):
        for target in ("cuda", "tpu"):
            lowered = lower_for_cpu(jaxpr, *arguments, lowering_platforms=(target,), **keywords)
            texts[target, jaxpr] = str(lowered.stablehlo())
        return lower_for_cpu(jaxpr, *arguments, lowering_platforms=lowering_platforms, **keywords)

    monkeypatch.setattr(pjit, "_pjit_lower", lower_for_all)
    jax.clear_caches()  # Or a program that another test has compiled would not be lowered.
    return texts


@pytest.mark.parametrize("platform", ["cuda"], indirect=True)
def test_every_program_of_a_run_on_few_items_lowers(platform, texts, table, encoder, tmp_path):
    for chosen in ("float32", "bfloat16", "float16"):
        values = load_config("base", {"encoder.name": str(encoder), "train.precision": chosen})
        wel_jax.train(table, workdir=tmp_path / chosen, config=values)
    assert wel_jax.Run(tmp_path / "float16").report["members"][0] == "probe"
    targets = {target for (target, _), text in texts.items() if "@jit_forward" in text}
    assert targets == {"cuda", "tpu"}


@pytest.mark.parametrize("platform", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    ("config", "overrides", "own_program"),
    [("base:paper", {"members.count": 2}, "search"), ("base", {}, "for_all_members")],
)
def test_every_program_of_a_run_lowers(
    platform, texts, table, encoder, tmp_path, config, overrides, own_program
):
    """These runs go on to their end, so they do without cuDNN, whose step is lowered above."""
    settings = {"encoder.name": str(encoder), "train.epochs": 1, "train.attention": "plain"}
    for chosen in ("float32", "bfloat16", "float16"):
        values = load_config(config, settings | overrides | {"train.precision": chosen})
        wel_jax.train(table, workdir=tmp_path / chosen, config=values)

    names = [re.match(r"module @jit_(\w+)", text)[1] for text in texts.values()]
    assert {"update", "forward", own_program} <= set(names), set(names)
    steps = [text for name, text in zip(names, texts.values()) if name == "for_all_members"]
    formats = [("xbf16" in text, "xf16" in text) for text in steps]
    assert sorted(formats) == sorted([(False, False), (True, False), (False, True)] * 2)


@pytest.mark.parametrize("kind", ["saved", "independent"])
@pytest.mark.parametrize("chosen", ["float32", "auto"])
def test_prediction_lowers(saved, independent, platform, monkeypatch, request, kind, chosen):
    model = wel_jax.Ensemble.load(request.getfixturevalue(kind), precision=chosen)
    programs, make = [], forward.compile_forward

    def recording(*settings):
        def run(*arguments):
            programs.append(lower(make(*settings), platform, *arguments))
            return make(*settings)(*arguments)

        return run

    monkeypatch.setattr(forward, "compile_forward", recording)
    assert model.predict(["stripe herd"]) == ["zebra"]
    assert len(programs) >= 2
    for text in programs:
        assert ("bf16" in text) == (chosen == "auto")
        assert not inexact_products(text)


@pytest.mark.parametrize("optimiser", evolution.STRATEGIES)
def test_the_sweep_lowers_with_exact_products(platform, monkeypatch, tmp_path, optimiser):
    config = load_config("base", {"search.optimiser": optimiser, "loss.wasserstein": 1})
    config.terms.own, config.loss.own = lambda probs, targets, w: (probs.T @ probs).sum(), 1.0
    stack = toy.write_stack(tmp_path / "stack.npz", values=[1, 2, 4])
    search = lambda: wel_jax.search_weights(stack, config)  # noqa: E731
    assert not inexact_products(first_program(monkeypatch, platform, evolution, "_compile", search))


@pytest.mark.parametrize("platform", ["cuda"], indirect=True)
def test_fused_attention_that_cannot_run_is_refused(platform, training, tmp_path, monkeypatch):
    fused = [*training(train__attention="fused"), "--workdir", tmp_path]
    assert "takes only half precision" in refused(*fused, "--config.train.precision=float32")
    monkeypatch.setattr(cudnn, "check_is_flash_attention", lambda *args: 1 / 0)
    assert "train.attention=auto" in refused(*fused)
    assert not (tmp_path / "members").exists()


@pytest.mark.parametrize(
    ("capability", "expected"), [("6.0", "float32"), ("7.5", "float16"), ("12.0", "bfloat16")]
)
def test_each_generation_of_gpu_gets_its_fastest_format(capability, expected):
    assert (
        precision._fastest_on(SimpleNamespace(platform="gpu", compute_capability=capability))
        == expected
    )
