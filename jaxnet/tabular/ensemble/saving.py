"""The parts of a table model as JSON and arrays, by the names in docs/file-formats.md."""

from typing import Any

import numpy as np

from jaxnet.storage.archive import Arrays, nest, unnest
from jaxnet.supervised.codec import Decoder, encode_network
from jaxnet.sweeps.plan import Encoded
from jaxnet.tabular.ensemble.embedding import Bins, Embedding
from jaxnet.tabular.ensemble.hindcast import Hindcast
from jaxnet.tabular.ensemble.member import Member, Predictor
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.ensemble.uncertainty.calibration import Calibration
from jaxnet.tabular.ensemble.uncertainty.conformal import Conformal
from jaxnet.tabular.ensemble.uncertainty.drift import Drift
from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.experience import Experience
from jaxnet.tabular.features.imputer import Imputer

# For each plain record, what it keeps in the JSON and what as arrays. These names are the format.
_RECORDS: dict[type, tuple[tuple[str, ...], tuple[str, ...]]] = {
    Settings: (("hidden", "folds", "steps", "learning_rate", "seed"), ()),
    Encoder: (
        ("categories",),
        ("medians", "spreads", "varying", "skewed", "quantiles", "deviations", "gappy"),
    ),
    Bins: ((), ("inputs", "centers", "slopes")),
    Conformal: ((), ("errors", "members")),
    Drift: (("number", "now", "rate", "power"), ()),
    Experience: (("labels", "time"), ("low", "high", "gappy")),
    Imputer: (("categories", "noise"), ("quantiles", "means", "loadings")),
}
NOTHING: Encoded = (None, {})


def join(parts: dict[str, Encoded], **plain: Any) -> Encoded:
    """Each part's JSON under its name, beside `plain`, and its arrays under that as a prefix."""
    nested = [nest(name, arrays) for name, (_, arrays) in parts.items()]
    described = {name: json for name, (json, _) in parts.items()}
    return described | plain, {name: array for each in nested for name, array in each.items()}


def part(name: str, encoded: Encoded) -> Encoded:
    return encoded[0][name], unnest(name, encoded[1])


def join_all(items: list[Encoded]) -> Encoded:
    described, arrays = join({str(index): item for index, item in enumerate(items)})
    return list(described.values()), arrays


def each_part(encoded: Encoded) -> list[Encoded]:
    return [(json, unnest(str(index), encoded[1])) for index, json in enumerate(encoded[0])]


def encode_record(record: Any) -> Encoded:
    if record is None:
        return NOTHING
    plain, arrays = ({n: getattr(record, n) for n in names} for names in _RECORDS[type(record)])
    return plain, arrays


def decode_record(kind: type, encoded: Encoded) -> Any:
    (json, arrays), (plain, stored) = encoded, _RECORDS[kind]
    if json is None:
        return None
    return kind(**{name: json[name] for name in plain}, **{name: arrays[name] for name in stored})


def encode_member(member: Member | None) -> Encoded:
    if member is None:
        return NOTHING
    predictors = join_all([*map(_encode_predictor, member.predictors)])
    json, arrays = join({"encoder": encode_record(member.encoder), "predictors": predictors})
    return json, arrays | {"shares": member.shares, "support": np.array(member.support)}


def decode_member(encoded: Encoded) -> Member:
    predictors = [*map(_decode_predictor, each_part(part("predictors", encoded)))]
    encoder = decode_record(Encoder, part("encoder", encoded))
    return Member(encoder, predictors, encoded[1]["shares"], _support(encoded[1]))


def encode_calibration(calibration: Calibration | None) -> Encoded:
    if calibration is None:
        return NOTHING
    parts = {
        "conformal": encode_record(calibration.conformal),
        "noise": encode_member(calibration.noise),
        "drift": encode_record(calibration.drift),
    }
    json, arrays = join(parts, logarithmic=calibration.logarithmic)
    limits = {"support": calibration.support, "tolerated": calibration.tolerated}
    return json, arrays | {name: np.array(pair) for name, pair in limits.items()}


def decode_calibration(encoded: Encoded) -> Calibration | None:
    json, arrays = encoded
    if json is None:
        return None
    return Calibration(
        conformal=decode_record(Conformal, part("conformal", encoded)),
        noise=json["noise"] and decode_member(part("noise", encoded)),
        drift=decode_record(Drift, part("drift", encoded)),
        support=_support(arrays),
        tolerated=Support(*map(float, arrays.get("tolerated", ()))),
        logarithmic=json["logarithmic"],
    )


def encode_hindcast(hindcast: Hindcast | None) -> Encoded:
    if hindcast is None:
        return NOTHING
    parts = {
        "members": join_all([*map(encode_member, hindcast.members)]),
        "calibration": encode_calibration(hindcast.calibration),
    }
    return join(parts, number=hindcast.number, end=hindcast.end)


def decode_hindcast(encoded: Encoded) -> Hindcast:
    members = [*map(decode_member, each_part(part("members", encoded)))]
    calibration = decode_calibration(part("calibration", encoded))
    return Hindcast(encoded[0]["number"], encoded[0]["end"], members, calibration)


def _encode_predictor(predictor: Predictor) -> Encoded:
    embedding = predictor.embedding
    bins = encode_record(None if embedding is None else embedding.bins)
    parts = {"network": encode_network(predictor.net, {}), "bins": bins}
    json, arrays = join(parts, plain=predictor.plain, logarithmic=predictor.logarithmic)
    return json, arrays | ({} if embedding is None else {"embedding": np.array(embedding.weights)})


def _decode_predictor(encoded: Encoded) -> Predictor:
    (json, arrays), bins = encoded, decode_record(Bins, part("bins", encoded))
    embedding = None if bins is None else Embedding(bins, arrays["embedding"])
    net = Decoder().network(*part("network", encoded))
    return Predictor(net, embedding, json["plain"], json["logarithmic"])


def _support(arrays: Arrays) -> Support:
    return Support(*arrays["support"].tolist())
