# Beside this file: bot/config.json with its strategy, and one file per secret in secrets/.
# The config's state_dir must be /var/lib/livebot/state.
name: livebot

services:
  bot:
    build:
      context: ..
      args:
        EXTRA: ${EXTRA:-}  # ta adds TA-Lib and pandas
    image: livebot:local
    restart: unless-stopped
    init: true
    stop_grace_period: 45s
    volumes:
      - ./bot:/etc/livebot:ro
      - state:/var/lib/livebot
    secrets: [api_key, api_secret]
    environment:
      LIVEBOT_API_KEY_FILE: /run/secrets/api_key
      LIVEBOT_API_SECRET_FILE: /run/secrets/api_secret
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 16384
      core: 0
    logging:
      driver: local

secrets:
  api_key:
    file: ./secrets/LIVEBOT_API_KEY
  api_secret:
    file: ./secrets/LIVEBOT_API_SECRET

volumes:
  state:
