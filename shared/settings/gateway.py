"""Settings of the gateway."""

from pydantic import Field

from agent_reach.shared.contracts.policy import Quota, Rules
from agent_reach.shared.settings.egress import EgressSettings
from agent_reach.shared.settings.secrets import Secret


class GatewaySettings(Rules):
    """Its `Rules` are the defaults for every capability."""

    approval_expiry_s: float = Field(default=15 * 60, gt=0)
    quotas: dict[str, Quota] = Field(default={}, description='By principal, over all capabilities. "*" is any other.')
    egress: EgressSettings = EgressSettings()
    secrets: dict[str, Secret] = {}
