import math

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

from fedvec.config import plugins
from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.learning import example_gradients
from fedvec.learning.supervised import SupervisedTrainer, count_examples, make_model
from fedvec.privacy.noise import NoiseSource, Protection, new_key

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook is firing")

PLUGIN = """
import torch
from torch import nn

def arrays(count):
    inputs = torch.randn(count, 6, generator=torch.Generator().manual_seed(count))
    return inputs.numpy(), inputs[:, :3].argmax(1).numpy()

def data(): return arrays(40), arrays(30)
def real(): return [(x.astype(float), x[:, 0] * 2) for x, _ in data()]
def uneven(): return (arrays(40)[0], arrays(30)[1]), arrays(30)
def spoilt():
    train, test = data()
    train[0][7, 0] = float("nan")
    return train, test
def pictures(): return [(torch.randn(n, 2, 4, 4), torch.arange(n) % 3) for n in (12, 6)]

class Lazy(torch.utils.data.Dataset):
    def __init__(self, pair): self.x, self.y = pair
    def __len__(self): return len(self.x)
    def __getitem__(self, i): return self.x[i], int(self.y[i])
def lazy(): return [Lazy(pair) for pair in data()]

def model(): return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))
def line(): return nn.Linear(6, 1)
def narrow(): return nn.Linear(6, 2)
def number(): return 3
def dropout(): return nn.Sequential(nn.Linear(6, 8), nn.Dropout(), nn.Linear(8, 3))
def normed(): return nn.Sequential(nn.Linear(6, 32), nn.BatchNorm1d(32), nn.Linear(32, 3))
def frozen():
    net = model()
    net[0].requires_grad_(False)
    return net

class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.relu, self.head = nn.ReLU(inplace=True), nn.Linear(32, 3)
    def forward(self, x):
        out = self.norm(nn.functional.relu(self.conv(x), inplace=True))
        out += x
        return self.head(self.relu(out).reshape(-1, self.head.in_features))

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 3)
        self.register_buffer("seen", torch.zeros(6))
class Mixing(Base):
    def forward(self, x): return self.layer(x - x.mean(0))
class Remembering(Base):
    def forward(self, x):
        self.seen += x.sum(0)
        return self.layer(x)
class Bypassing(Base):
    def forward(self, x): return x @ self.layer.weight.T
class Tied(Base):
    def forward(self, x): return self.layer(x) + x @ self.layer.weight.T
"""
NOISE = NoiseSource(new_key(1), "vehicle")
LIDAR = {"task.model": "fedvec.examples.lidar:model", "task.data": "fedvec.examples.lidar:data"}
PLAIN = {"privacy.epsilon": math.inf}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "mine.py"
    path.write_text(PLUGIN)

    def configured(model="model", data="data", keys=None):
        return load_config(
            "city", {"task": {"model": f"{path}:{model}", "data": f"{path}:{data}"}} | (keys or {})
        )

    return configured


def trainer(config, vehicles=1, clip=1.0, sigma=0.0):
    return SupervisedTrainer(config, np.zeros(vehicles, int), Protection(clip, sigma, NOISE))


def flat(model):
    return parameters_to_vector(model.parameters()).detach().numpy()


def trained(config, agent=0, **settings):
    ((rows, weights),) = trainer(config, **settings).train(
        flat(make_model(config)), np.array([agent]), 5, 0.3
    )
    assert (rows, weights.dtype) == (slice(0, 1), np.float32)
    return weights[0]


def raw(config):
    torch.manual_seed(0)
    return [tuple(map(torch.as_tensor, pair)) for pair in plugins.load("task.data", config.task.data)()]


def samples(config, count):
    settings = config.learning.task
    for step in range(settings.steps):
        yield step, NOISE.uniforms(np.array([0]), 5, step, count)[0] < settings.sample_rate


@pytest.mark.parametrize(
    ("keys", "optimizer", "mu"),
    [
        ({}, torch.optim.SGD, 0),
        ({"learning.task.optimizer": "adam"}, torch.optim.Adam, 0),
        ({"federation": {"strategy": "fedprox", "proximal_weight": 0.7}}, torch.optim.SGD, 0.7),
        (LIDAR, torch.optim.SGD, 0),
    ],
)
def test_one_client_without_noise_is_a_plain_torch_loop(task, keys, optimizer, mu):
    config = task(keys=PLAIN | keys)
    (inputs, labels), _ = raw(config)
    model = make_model(config)
    start, optimizer = torch.tensor(flat(model)), optimizer(model.parameters(), lr=0.3)
    for _, chosen in samples(config, len(inputs)):
        loss = functional.cross_entropy(model(inputs[chosen]), labels[chosen], reduction="sum")
        drift = (parameters_to_vector(model.parameters()) - start).square().sum()
        optimizer.zero_grad()
        (loss / (0.25 * len(inputs)) + mu / 2 * drift).backward()
        optimizer.step()
    np.testing.assert_allclose(trained(config, clip=0.01), flat(model), atol=1e-5)


@pytest.mark.parametrize("values_at_once", [1 << 26, 250])
def test_clipping_and_noise_are_stock_opacus(task, monkeypatch, values_at_once):
    monkeypatch.setattr(example_gradients, "_GRADIENT_VALUES_AT_ONCE", values_at_once)
    config, shares = task(), []
    (inputs, labels), _ = raw(config)
    model = GradSampleModule(make_model(config))
    stock = DPOptimizer(
        torch.optim.SGD(model.parameters(), lr=0.3),
        noise_multiplier=2,
        max_grad_norm=1.2,
        expected_batch_size=10,
    )
    monkeypatch.setattr(
        "opacus.optimizers.optimizer._generate_noise",
        lambda std, reference, **_: std * shares.pop(0).view_as(reference),
    )
    sizes = [parameter.numel() for parameter in model.parameters()]
    for step, chosen in samples(config, 40):
        shares.extend(torch.tensor(NOISE.normals(np.array([0]), 5, step, sum(sizes))[0]).split(sizes))
        stock.zero_grad()
        functional.cross_entropy(model(inputs[chosen]), labels[chosen]).backward()
        stock.step()
    np.testing.assert_allclose(trained(config, clip=1.2, sigma=2), flat(model), atol=1e-5)


def test_a_vehicle_with_no_example_sends_noise_over_the_public_divisor(task):
    config = task(keys={"learning.task.steps": 1})
    start = flat(make_model(config))
    noise = NOISE.normals(np.array([70]), 5, 0, len(start))[0]
    expected = start - 0.3 * 2 * 0.5 * noise / (0.25 * 40 / 80)
    np.testing.assert_allclose(trained(config, agent=70, vehicles=80, clip=0.5, sigma=2), expected, atol=1e-5)


def test_an_example_that_is_not_a_number_counts_as_zero(task):
    keys = {"learning.task": {"steps": 1, "sample_rate": 1}}
    spoilt, clean = trained(task(data="spoilt", keys=keys)), trained(task(keys=keys))
    assert 0 < np.linalg.norm(spoilt - clean) <= 0.3 / 40 * 1.001


def test_a_converted_residual_block_is_clipped_example_by_example(task):
    config = task("Residual", "pictures", {"learning.task": {"steps": 1, "sample_rate": 1}})
    model, ((inputs, labels), _) = make_model(config), raw(config)
    assert isinstance(model.norm, nn.GroupNorm) and not model.relu.inplace
    total = 0
    for picture, label in zip(inputs, labels, strict=True):
        loss = functional.cross_entropy(model(picture[None]), label[None])
        gradient = parameters_to_vector(torch.autograd.grad(loss, model.parameters())).numpy()
        total += gradient * min(1, 4 / np.linalg.norm(gradient))
    np.testing.assert_allclose(trained(config, clip=4), flat(model) - 0.3 * total / 12, atol=1e-5)


def test_a_converted_dense_layer_still_depends_on_its_input(task):
    assert make_model(task("normed"))(torch.eye(6)).std(0).min() > 0.01


def test_frozen_layers_get_neither_gradient_nor_noise(task):
    changed = trained(task("frozen"), sigma=1) != flat(make_model(task("frozen")))
    assert changed.tolist() == [False] * 56 + [True] * 27


def test_a_dataset_trains_as_its_arrays_do(task):
    assert count_examples(task(data="lazy")) == 40
    keys = {"task.partition": "dirichlet"}
    np.testing.assert_array_equal(*(trained(task(data=d, keys=keys), vehicles=2) for d in ("data", "lazy")))


def test_an_agent_trains_alike_in_any_company_and_leaves_torchs_generator(task):
    config, state = task("dropout"), torch.get_rng_state()
    start = flat(make_model(config))
    together = list(trainer(config, 3, sigma=1).train(np.stack([start + 1, start]), np.array([0, 2]), 5, 0.3))
    np.testing.assert_array_equal(together[1][1][0], trained(config, agent=2, vehicles=3, sigma=1))
    assert together[1][0] == slice(1, 2) and torch.equal(state, torch.get_rng_state())


def test_scores_of_a_uniform_guess(task):
    config = task()
    own, zeros = trainer(config, 3), np.zeros(83, np.float32)
    np.testing.assert_allclose(own.losses(zeros, np.arange(3)), [7, 6.5, 6.5], rtol=1e-6)
    assert (own.losses(1e3 * flat(make_model(config)), np.arange(3)) <= [14, 13, 13]).all()
    assert own.losses(zeros + np.nan, np.arange(3)).tolist() == [14, 13, 13]
    share_of_zeros = float((raw(config)[1][1] == 0).double().mean())
    assert own.examine(zeros) == pytest.approx({"test_accuracy": share_of_zeros, "test_loss": math.log(3)})


def test_real_labels_are_scored_by_squared_error(task):
    own = trainer(task("line", "real", {"task.partition": "dirichlet"}))
    for bias, accuracy in ((0.4, 1), (0.6, 0)):
        weights = np.array([2, 0, 0, 0, 0, 0, bias], np.float32)
        assert own.examine(weights) == pytest.approx({"test_accuracy": accuracy, "test_loss": bias**2})
        assert own.losses(weights, np.array([0])) == pytest.approx(40 * bias**2 / 4)


def test_points_are_perturbed_once_and_each_cloud_by_its_own_noise(task):
    config = task(keys=LIDAR | {"privacy": {"point_epsilon": 5, "local_mechanism": "gaussian"}})
    own, rows = trainer(config), np.arange(200)
    (train, _), (test, _) = raw(config)
    noise = torch.cat([own._train[rows][0] - train[rows], own._test[rows][0] - test[rows]]).flatten(1)
    assert float(noise.std()) == pytest.approx(0.8918683, rel=0.02)
    assert (torch.corrcoef(noise) - torch.eye(400)).abs().max() < 0.5
    weights = flat(make_model(config))
    assert own.examine(weights) == own.examine(weights) == trainer(config).examine(weights)


def test_the_lidar_network_ignores_the_order_of_points(task):
    config = task(keys=LIDAR)
    model, clouds = make_model(config), raw(config)[1][0][:20]
    torch.testing.assert_close(model(clouds), model(clouds[:, torch.randperm(64)]))


@pytest.mark.parametrize(
    ("model", "data", "keys", "message"),
    [
        ("Mixing", "data", {}, "task.model=.*depends on the others"),
        ("Remembering", "data", {}, "buffer seen"),
        ("Bypassing", "data", {}, "layer.weight gets no per-example gradient"),
        ("Tied", "data", {}, "layer.weight is also used outside"),
        ("number", "data", {}, "returns int"),
        ("model", "pictures", {}, "task.model=.*cannot be multiplied"),
        ("model", "real", {}, "real labels of shape"),
        ("narrow", "data", PLAIN, "has the label 2"),
        ("model", "uneven", {}, "task.data=.*40 inputs and 30 labels"),
        ("model", "number", {}, "task.data=.*must return"),
        ("model", "data", {"privacy.point_epsilon": 1}, "privacy.point_epsilon needs"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(task, model, data, keys, message):
    with pytest.raises(InputError, match=message):
        trained(task(model, data, keys))
