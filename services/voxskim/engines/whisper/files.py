"""The pinned files of the publisher's Whisper checkpoints."""

from collections.abc import Mapping

from voxskim.engines.model_store import ModelFile

DIGIT_MODEL = "tiny"  # checks the English digits of a caller's challenge

_FILENAMES = "config.json", "generation_config.json", "tokenizer.json", "model.safetensors"


def _pin_files(size: str, revision: str, *files: tuple[str, int]) -> tuple[ModelFile, ...]:
    """`files` has the SHA-256 and the byte count of each of `_FILENAMES`."""
    repository = f"openai/whisper-{size}"
    hint = (
        f"Run `voxskim models fetch DIR --whisper {size}` where huggingface.co can be reached,"
        " and set VOXSKIM_MODELS to a copy of DIR."
    )
    return tuple(
        ModelFile(f"whisper-{size}.{name}", sha256, size_bytes, repository, revision, name, hint)
        for name, (sha256, size_bytes) in zip(_FILENAMES, files, strict=True)
    )


WHISPER_FILES: Mapping[str, tuple[ModelFile, ...]] = {
    "tiny": _pin_files(
        "tiny",
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        ("ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98", 1983),
        ("a5d5325911f16e74001a72fa13d6e208eee51548f994646de1f4b4cc8b35b512", 3747),
        ("27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566", 2480466),
        ("7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395", 151061672),
    ),
    "base": _pin_files(
        "base",
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        ("a153c53883a6799b6f056b4a8d1a515c9926d03994682ba88a7616618d7da0c1", 1983),
        ("444b3f636d2fff89dd9ecf549e2a085b61f7ff0fa0246d4628bac6a3b8cc9ba4", 3807),
        ("27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566", 2480466),
        ("07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b", 290403936),
    ),
    "small": _pin_files(
        "small",
        "973afd24965f72e36ca33b3055d56a652f456b4d",
        ("e6a2b489da1b5aed65a8eb8d1e7466fa867ad5643a8bc138ba708bd56b2875c4", 1967),
        ("71565b8ef50d0bf7a1193ed4bbed195b94e70c18894d81bba2f1233dcec3ab53", 3868),
        ("27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566", 2480466),
        ("1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b", 966995080),
    ),
    "medium": _pin_files(
        "medium",
        "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
        ("18706810eb740d1dc54d1db181358d5f8578600d0f449e51dfd4798c0223a1f5", 1991),
        ("503290bc2da3923915d96a96ab96ddaa76e7ea18fbd4c5c1822a2947c82c86db", 3755),
        ("27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566", 2480466),
        ("62f73550fa6db24b0c6f6c5962bd0dae80fa644e93cde9cd9c3792971b47fd28", 3055544304),
    ),
    "large-v3-turbo": _pin_files(
        "large-v3-turbo",
        "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
        ("c5b526b3e3cd64cd8940dabb45e8ba726629e22d8ed389c29b552f9140daf04a", 1256),
        ("cce11bfe3aaa6ae9e072ea2637caaec8795e68d9b67e655a5af16ee509681a4c", 3772),
        ("297b13372ac43916285644fb9687add3cc62ee2a1adb60da3dc25cc94c1871fd", 2710337),
        ("542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1", 1617824864),
    ),
    "large-v3": _pin_files(
        "large-v3",
        "06f233fe06e710322aca913c1bc4249a0d71fce1",
        ("ad0e8d1e46f4d01f7861a21509e5d0f977d6cc1f367a370603c92541d819807b", 1272),
        ("fbdfa70135de9b1d31553393f14e80aaeb1936ea36576b2ba864055943c09d23", 3903),
        ("6d8cbd7cd0d8d5815e478dac67b85a26bbe77c1f5e0c6d76d1ce2abc0e5f21ca", 2480617),
        ("a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95", 3087130976),
    ),
}
