"""A broker on the openbrokerapi framework, which decides how requests are read and answers are written.

Usage: foreign_broker.py HOST PORT. `GET /ledger` lists what exists.
"""

import logging
import sys
from typing import Any

from flask import Flask
from openbrokerapi import api, errors
from openbrokerapi import service_broker as osb
from openbrokerapi.catalog import ServicePlan

SYNCHRONOUS, DEFERRED = "plan-now", "plan-later"


class Broker(osb.ServiceBroker):
    def __init__(self) -> None:
        self.instances: dict[str, Any] = {}
        self.bindings: dict[str, dict[str, str]] = {}

    def catalog(self) -> osb.Service:
        plans = [ServicePlan(id=plan, name=plan, description="A plan") for plan in (SYNCHRONOUS, DEFERRED)]
        return osb.Service(
            id="foreign", name="foreign", description="A service", bindable=True, plans=plans, bindings_retrievable=True
        )

    def provision(self, instance_id: str, details: osb.ProvisionDetails, async_allowed: bool, **_: Any) -> Any:
        self.instances[instance_id] = details.parameters
        state = osb.ProvisionState.IS_ASYNC if details.plan_id == DEFERRED else osb.ProvisionState.SUCCESSFUL_CREATED
        return osb.ProvisionedServiceSpec(state=state, operation="make it")

    def update(self, instance_id: str, details: osb.UpdateDetails, async_allowed: bool, **_: Any) -> Any:
        self.instances[instance_id] = details.parameters
        return osb.UpdateServiceSpec(is_async=details.previous_values.plan_id == DEFERRED, operation="change it")

    def deprovision(self, instance_id: str, details: osb.DeprovisionDetails, async_allowed: bool, **_: Any) -> Any:
        if instance_id not in self.instances:
            raise errors.ErrInstanceDoesNotExist()
        del self.instances[instance_id]
        return osb.DeprovisionServiceSpec(is_async=details.plan_id == DEFERRED, operation="drop it")

    def bind(self, instance_id: str, binding_id: str, details: osb.BindDetails, async_allowed: bool, **_: Any) -> Any:
        self.bindings[binding_id] = {"password": f"for-{binding_id}"}
        if details.plan_id == DEFERRED:
            return osb.Binding(state=osb.BindState.IS_ASYNC, operation="bind it")
        return osb.Binding(credentials=self.bindings[binding_id])

    def get_binding(self, instance_id: str, binding_id: str, **_: Any) -> Any:
        return osb.GetBindingSpec(credentials=self.bindings[binding_id])

    def unbind(self, instance_id: str, binding_id: str, details: osb.UnbindDetails, async_allowed: bool, **_: Any) -> Any:
        if self.bindings.pop(binding_id, None) is None:
            raise errors.ErrBindingDoesNotExist()
        return osb.UnbindSpec(is_async=details.plan_id == DEFERRED, operation="unbind it")

    def last_operation(self, *_: Any, **__: Any) -> Any:
        return osb.LastOperation(osb.OperationState.SUCCEEDED, "done")

    last_binding_operation = last_operation


if __name__ == "__main__":
    broker, app = Broker(), Flask(__name__)
    app.register_blueprint(api.get_blueprint(broker, api.BrokerCredentials("ann", "open-sesame"), logging.getLogger()))
    app.add_url_rule("/ledger", "ledger", lambda: {"instances": broker.instances, "bindings": broker.bindings})
    app.run(sys.argv[1], int(sys.argv[2]))
