"""Makes a model from its config, which only refers to the catalog. The catalog is arrays beside the weights.

Keras makes a model from the config first, and opens the weights after. In between, the model awaits its catalog.
"""

import dataclasses
import uuid
import weakref
from typing import Any

import keras

from dlan_tf.data.preparing.catalog import Catalog

# So that a config also makes a whole model without a file, in the process that has its catalog.
_catalogs: weakref.WeakValueDictionary[str, Catalog] = weakref.WeakValueDictionary()


@dataclasses.dataclass(eq=False)
class Awaited:
    options: dict[str, Any]
    compile_config: dict[str, Any] | None = None

    def finish(self, model: Any, catalog: Catalog) -> None:
        model.awaited = None
        type(model).__init__(model, catalog, **self.options)
        if self.compile_config:
            model.compile_from_config(self.compile_config)


def reference_to(catalog: Catalog) -> dict[str, str]:
    key = next((key for key, known in _catalogs.items() if known is catalog), None) or uuid.uuid4().hex
    _catalogs[key] = catalog
    return {"key": key}


def model_for(reference: dict[str, str], kind: Any, options: dict[str, Any]) -> Any:
    if (catalog := _catalogs.get(reference["key"])) is not None:
        return kind(catalog, **options)
    model = kind.__new__(kind)
    keras.Model.__init__(model, name=options["name"])
    model.awaited = Awaited(options)
    return model
