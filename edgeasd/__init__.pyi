from edgeasd.api import Listener as Listener
from edgeasd.api import TrainedModel as TrainedModel
from edgeasd.api import diagnose as diagnose
from edgeasd.api import evaluate as evaluate
from edgeasd.api import history as history
from edgeasd.api import load as load
from edgeasd.api import train as train
from edgeasd.errors import EdgeasdError as EdgeasdError
from edgeasd.events.alerts import AlertEvent as AlertEvent
from edgeasd.events.verdicts import FileVerdict as FileVerdict
from edgeasd.events.windows import WindowEvent as WindowEvent

__version__: str
