# From the folder that holds models/dlan:
#   DLAN_BASE="$PWD/models/dlan" docker compose -f export/tf_serving/compose.yaml up
services:
  dlan:
    image: tensorflow/serving:2.20.0
    # The image's entrypoint passes no signal on, so without this a stop waits and then kills the server.
    init: true
    command:
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --monitoring_config_file=/config/monitoring.config
    # The server has no authentication, so the ports are open to this machine only.
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      - "${DLAN_BASE:?Set DLAN_BASE to the absolute path of the folder of versions}:/models/dlan:ro"
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
      - ./monitoring.config:/config/monitoring.config:ro
    restart: unless-stopped
