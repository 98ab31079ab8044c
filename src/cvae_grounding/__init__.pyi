# The public API. `__init__.py` reads this list too.

from cvae_grounding.callbacks.beta import BetaSchedule as BetaSchedule
from cvae_grounding.callbacks.beta import ConstantBeta as ConstantBeta
from cvae_grounding.callbacks.beta import LinearBeta as LinearBeta
from cvae_grounding.callbacks.beta import PIBeta as PIBeta
from cvae_grounding.callbacks.checkpoint import LastCheckpoint as LastCheckpoint
from cvae_grounding.data.activitynet import ActivityNetDataModule as ActivityNetDataModule
from cvae_grounding.data.captioned import CaptionsDataModule as CaptionsDataModule
from cvae_grounding.data.demo import DemoDataModule as DemoDataModule
from cvae_grounding.data.features import Classifier as Classifier
from cvae_grounding.data.features import Features as Features
from cvae_grounding.data.flickr30k import Flickr30kDataModule as Flickr30kDataModule
from cvae_grounding.data.store import FeatureStore as FeatureStore
from cvae_grounding.data.store_writer import StoreWriter as StoreWriter
from cvae_grounding.data.youcook2 import YouCook2DataModule as YouCook2DataModule
from cvae_grounding.errors import InputError as InputError
from cvae_grounding.grounder import Grounder as Grounder
from cvae_grounding.grounder import load as load
from cvae_grounding.model.architecture import Architecture as Architecture
from cvae_grounding.model.decoding import Decoding as Decoding
from cvae_grounding.model.grounding import Grounding as Grounding
from cvae_grounding.model.marginal import MarginalObjective as MarginalObjective
from cvae_grounding.model.objective import HybridObjective as HybridObjective
from cvae_grounding.model.objective import Loss as Loss
from cvae_grounding.model.objective import Objective as Objective
from cvae_grounding.model.phrase import PhrasePosterior as PhrasePosterior
from cvae_grounding.model.posterior import LSTMPosterior as LSTMPosterior
from cvae_grounding.model.posterior import Posterior as Posterior
from cvae_grounding.model.self_critical import SelfCriticalObjective as SelfCriticalObjective
from cvae_grounding.module import GroundingModule as GroundingModule
from cvae_grounding.optimisation import Optimisation as Optimisation
from cvae_grounding.result import Result as Result

__all__: list[str]
