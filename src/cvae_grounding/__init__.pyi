# The public API. Editors and type checkers read this file, and so does `__init__.py`.

from .core.errors import InputError as InputError
from .data.activitynet import ActivityNetDataModule as ActivityNetDataModule
from .data.captioned import CaptionsDataModule as CaptionsDataModule
from .data.demo import DemoDataModule as DemoDataModule
from .data.flickr30k import Flickr30kDataModule as Flickr30kDataModule
from .data.youcook2 import YouCook2DataModule as YouCook2DataModule
from .features.sample import Classifier as Classifier
from .features.sample import Features as Features
from .features.store import FeatureStore as FeatureStore
from .features.store_writer import StoreWriter as StoreWriter
from .model.architecture import Architecture as Architecture
from .model.decoding import Decoding as Decoding
from .model.grounding import Grounding as Grounding
from .model.marginal import MarginalObjective as MarginalObjective
from .model.objective import HybridObjective as HybridObjective
from .model.objective import Loss as Loss
from .model.objective import Objective as Objective
from .model.phrase import PhrasePosterior as PhrasePosterior
from .model.posterior import LSTMPosterior as LSTMPosterior
from .model.posterior import Posterior as Posterior
from .model.self_critical import SelfCriticalObjective as SelfCriticalObjective
from .predict.grounder import Grounder as Grounder
from .predict.grounder import load as load
from .predict.result import Result as Result
from .training.callbacks.beta import BetaSchedule as BetaSchedule
from .training.callbacks.beta import ConstantBeta as ConstantBeta
from .training.callbacks.beta import LinearBeta as LinearBeta
from .training.callbacks.beta import PIBeta as PIBeta
from .training.callbacks.checkpoint import LastCheckpoint as LastCheckpoint
from .training.module import GroundingModule as GroundingModule
from .training.optimisation import Optimisation as Optimisation

__all__: list[str]
