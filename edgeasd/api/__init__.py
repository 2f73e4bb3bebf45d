"""What `import edgeasd` gives: the commands' own path from sound to scores, for a script or a notebook."""

from edgeasd.api.model import Listener as Listener
from edgeasd.api.model import TrainedModel as TrainedModel
from edgeasd.api.model import load as load
from edgeasd.api.model import train as train
from edgeasd.api.tables import diagnose as diagnose
from edgeasd.api.tables import evaluate as evaluate
from edgeasd.api.tables import history as history
from edgeasd.errors import EdgeasdError as EdgeasdError
from edgeasd.events.alerts import AlertEvent as AlertEvent
from edgeasd.events.verdicts import FileVerdict as FileVerdict
from edgeasd.events.windows import WindowEvent as WindowEvent
