import pytest
import torch

from ctsdk_xray2ct.networks.gpt import Codes, Gpt, Guide
from ctsdk_xray2ct.networks.sampling import Sampler
from ctsdk_xray2ct.settings import AutoencoderSize, GptOptions, GptSize, TokenizerSize

CODES = 12
SIZES = {
    "paper": GptSize(width=16, blocks=2, heads=2, block=1, window=None, guided=False),
    "windowed": GptSize(width=16, blocks=2, heads=2, block=2, window=1, guided=False),
    "guided": GptSize(width=16, blocks=2, heads=2, block=2, window=2, guided=True),
}


def autoencoder(levels):
    ones = (1,) * levels
    return AutoencoderSize(encoder=ones, decoder=ones, encoder_blocks=ones, decoder_blocks=ones, codes=CODES)


def build(size):
    """A GPT of 4³ positions, random throughout so that no zeroed layer hides a fault, and a guide for it."""
    torch.manual_seed(0)
    gpt = Gpt(size, TokenizerSize(radiograph=autoencoder(5), ct=autoencoder(6 - size.block)))
    for parameter in gpt.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    if not size.guided:
        return gpt, None
    gpt.learn_codebook(torch.randn(CODES, 8), torch.ones(CODES))
    return gpt, Guide(torch.randn(1, 8, 8, 8, 8), 2)


@pytest.mark.parametrize("views", [1, 2])
@pytest.mark.parametrize("name", SIZES)
def test_cached_and_uncached_decoding_agree(name, views):
    gpt, guide = build(SIZES[name])
    sampler, cached = Sampler(GptOptions(draws=1, anchor=0), seed=0), []

    def choose(logits, codes):
        cached.append(logits.clone())
        return sampler(logits, codes)

    known = torch.randint(CODES, (2, views * gpt.per_view))
    radiographs, ct = gpt.sample(known, guide, choose)
    radiograph_logits, ct_logits = gpt(radiographs, ct, guide)
    # With only a PA, the lateral's tokens are drawn first.
    missing = gpt.prefix - known.shape[1]
    assert len(cached) == missing + 4**3
    assert radiographs[:, : known.shape[1]].equal(known)
    if missing:
        torch.testing.assert_close(torch.cat(cached[:missing], 1), radiograph_logits[:, -missing:])
    # A guided model's logits are differences of terms in the thousands, so rounding is relative to the largest.
    assert (torch.cat(cached[missing:], 1) - ct_logits).abs().max() < 1e-5 * ct_logits.abs().max()


def test_a_slice_drawn_at_once_equals_its_positions_drawn_in_turn_without_feedback():
    gpt, guide = build(SIZES["guided"])
    known, calls = torch.randint(CODES, (2, gpt.prefix)), []

    def choose(logits, codes):
        calls.append(logits)
        return logits.argmax(-1)

    together, in_turn = (gpt.sample(known, guide, choose, 0, count)[1] for count in (256, 1))
    assert len(calls) == 4 + 4**3
    assert together.equal(in_turn)


@pytest.mark.parametrize("name", SIZES)
def test_no_token_sees_itself_or_a_later_one(name):
    gpt, guide = build(SIZES[name])
    edge = 4 * gpt.size.block
    radiographs, ct = torch.randint(CODES, (1, gpt.prefix)), torch.randint(CODES, (1, edge, edge, edge))
    cells = gpt.grouped(torch.arange(ct.numel()).view_as(ct))[0]

    def predictions(radiographs, ct):
        first, rest = gpt(radiographs, ct, guide)
        return [*first[0], *rest[0]]

    before = predictions(radiographs, ct)
    for at in range(len(before)):
        other_radiographs, other_ct = radiographs.clone(), ct.clone()
        if at < gpt.prefix:
            other_radiographs[0, at] += 1
        else:
            other_ct.view(-1)[cells[at - gpt.prefix]] += 1
        after = predictions(other_radiographs % CODES, other_ct % CODES)
        same = [a.equal(b) for a, b in zip(before, after, strict=True)]
        assert all(same[: at + 1])
        assert at == len(same) - 1 or not all(same[at + 1 :])


def test_a_tiny_gpt_learns_to_translate():
    torch.manual_seed(0)
    size = GptSize(width=32, blocks=1, heads=2, block=1, window=None, guided=False)
    gpt = Gpt(size, TokenizerSize(radiograph=autoencoder(5), ct=autoencoder(5)))
    radiographs, ct = torch.randint(CODES, (3, gpt.prefix)), torch.randint(CODES, (3, 4, 4, 4))
    optimizer = torch.optim.Adam(gpt.parameters(), 1e-2)
    for _ in range(200):
        logits = torch.cat([part.flatten(1, -2) for part in gpt(radiographs, ct)], 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits.mT, torch.cat([radiographs, ct.flatten(1)], 1)).backward()
        optimizer.step()
    lateral, generated = gpt.sample(radiographs[:, : gpt.per_view], None, Sampler(GptOptions(temperature=0), seed=0))
    assert lateral.equal(radiographs)
    assert generated.equal(ct)


@pytest.mark.parametrize(
    ("temperature", "top_k", "shares"),
    [
        (1, None, [0.1, 0.6, 0.3]),
        (0.5, None, [1 / 46, 36 / 46, 9 / 46]),
        (1, 2, [0, 2 / 3, 1 / 3]),
        (0, None, [0, 1, 0]),
    ],
)
def test_temperature_and_top_k(temperature, top_k, shares):
    logits = torch.tensor([0.1, 0.6, 0.3]).log().expand(20000, 1, 3)
    tokens = Sampler(GptOptions(temperature=temperature, top_k=top_k), seed=0)(logits, None)
    assert (tokens.flatten().bincount(minlength=3) / 20000).tolist() == pytest.approx(shares, abs=0.01)


def test_many_draws_give_the_code_between_two_likely_ones():
    logits, vectors = torch.tensor([[[0.0, -9.0, 0.0]]]), torch.tensor([[-1.0], [0.0], [1.0]])
    assert Sampler(GptOptions(draws=200), seed=0)(logits, Codes(vectors, torch.zeros(3), None)).item() == 1


@pytest.mark.parametrize(("rarity", "token"), [(0, 0), (1, 1)])
def test_rarity_favours_a_code_that_is_likelier_here_than_usual(rarity, token):
    logits, codes = torch.tensor([[[0.7, 0.3]]]).log(), Codes(torch.eye(2), torch.tensor([0.99, 0.01]).log(), None)
    assert Sampler(GptOptions(temperature=0, rarity=rarity), seed=0)(logits, codes).item() == token


@pytest.mark.parametrize(("anchor", "token"), [(0, 0), (0.5, 1), (1, 2)])
def test_the_anchor_pulls_the_choice_to_the_guide(anchor, token):
    codes = Codes(torch.tensor([[-1.0], [0.0], [1.0]]), torch.zeros(3), guide=torch.ones(1, 1, 1))
    assert Sampler(GptOptions(anchor=anchor), seed=0)(torch.tensor([[[50.0, 0, 0]]]), codes).item() == token
