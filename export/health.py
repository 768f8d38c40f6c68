"""The standard gRPC health service, for load balancers and Kubernetes probes."""

from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from dlan_tf.export.grpc_api import MODEL_SERVICE, PREDICTION_SERVICE


class Health(health.HealthServicer):
    """SERVING until `enter_graceful_shutdown`. A busy server is healthy: restarting it would only add to the load."""

    def __init__(self) -> None:
        super().__init__()
        self._watches: set[grpc.ServicerContext] = set()
        for service in (PREDICTION_SERVICE, MODEL_SERVICE):
            self.set(service, health_pb2.HealthCheckResponse.SERVING)

    def add_to(self, server: grpc.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self, server)

    def Watch(self, request: Any, context: grpc.ServicerContext, send_response_callback: Any = None) -> Any:
        self._watches.add(context)
        if not context.add_callback(lambda: self._watches.discard(context)):
            self._watches.discard(context)
        return super().Watch(request, context, send_response_callback)

    def end_watches(self) -> None:
        """A watch never ends by itself, and a stopping server would wait for it."""
        for context in self._watches.copy():
            context.cancel()
