import re
from pathlib import Path

from setuptools import find_namespace_packages, find_packages, setup

ROOT = Path(__file__).parent
# These top-level folders install inside dlan_tf, so that `import datasets` stays Hugging Face's.
MAPPED = ["datasets", "export"]

setup(
    name="dlan-tf",
    version=re.search(r'__version__ = "(.+)"', (ROOT / "dlan_tf/__init__.py").read_text())[1],
    description="Next-place recommendation, from a log of check-ins to a model in TF Serving",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["dlan_tf", "dlan_tf.*"]),
        *(
            f"dlan_tf.{name}"
            for name in find_namespace_packages(
                include=[pattern for folder in MAPPED for pattern in (folder, f"{folder}.*")], exclude=["*__pycache__"]
            )
        ),
    ],
    package_dir={f"dlan_tf.{folder}": folder for folder in MAPPED},
    package_data={"": ["*.tsv", "*.json", "*.npz", "*.jinja", "*.config", "*.yaml", "py.typed"]},
    install_requires=[
        "aiohttp>=3.9",
        "chardetng-py>=0.3.5",
        "filelock>=3.12",
        "googleapis-common-protos<=1.75.0",  # TFDS needs it, and later ones would make pip replace Colab's protobuf
        "grpcio-health-checking>=1.62,<1.63",  # each later one is tied to one protobuf: Colab's, or the newest
        "h5py",
        "importlib_resources",  # TFDS imports it without declaring it
        "jinja2>=3.1",
        "keras>=3.13",
        "matplotlib>=3.8",
        "numpy>=2.0",
        "opening-hours-py>=2.1",
        "pandas>=2.2",
        "prometheus-client>=0.20",
        "pyarrow>=17",
        "requests",
        "scipy>=1.13",
        "shapely>=2.0",
        "tensorflow>=2.20",
        "tensorflow-datasets>=4.9.9",
        "tensorflow-metadata<1.18",  # later ones need a newer protobuf than Colab has
        "tensorflow-serving-api>=2.20,<2.21",  # the stubs of 2.21 would make pip replace Colab's TensorFlow
        "tqdm",
        "tzdata",
        "tzfpy",
        "wrapt>=1.14",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.20"],
        "spark": ["pyspark>=3.5"],
        "test": [
            "pytest>=8",
            "pyyaml",
            "pytest-xdist",
            "setuptools>=69",
            "psutil",
            "scikit-learn",
            "ipykernel",
            "nbclient",
            "playwright",
        ],
        "lint": ["mypy", "ruff"],
    },
    entry_points={"console_scripts": ["dlan = dlan_tf.cli.main:console"]},
)
