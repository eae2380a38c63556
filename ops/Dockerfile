# The worker, API and Flower of docker-compose.yml. It holds no Slurm: on a real head node the
# worker runs under systemd.
FROM python:3.11-slim

COPY . /usr/src/slurmroll
RUN pip install --no-cache-dir -c /usr/src/slurmroll/constraints.txt '/usr/src/slurmroll[api]' \
    && useradd --system --create-home slurmroll \
    && install -d -o slurmroll -m 700 /data

USER slurmroll
WORKDIR /data
CMD ["slurmroll", "--help"]
