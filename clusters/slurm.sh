#!/bin/bash
# Runs a sweep on a job's nodes. Submit it where `narxsweep` works, with the arguments of `narxsweep run`:
#
#     sbatch --nodes=8 slurm.sh recovery 'seed=range(1000)'
#
# If the time runs out, submit the same line again: the sweep goes on from the runs that it has stored.

#SBATCH --job-name=narxsweep
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem-per-cpu=1G
#SBATCH --time=4:00:00
# Stop the sweep shortly before the limit, at which Slurm would end it and its workers at once.
#SBATCH --signal=B:TERM@10
set -euo pipefail

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
host=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
port=$((20000 + SLURM_JOB_ID % 10000)) # another job may share the node

# From Slurm 22.05 to 23.11, srun does not inherit --cpus-per-task. The nodes end with the job.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 --output=/dev/null --error="slurm-%j-nodes.out" \
    narxsweep node "$host:$port" --cpus="$SLURM_CPUS_PER_TASK" &

for _ in {1..300}; do
    if (: <>"/dev/tcp/$host/$port") 2>/dev/null || ! kill -0 $! 2>/dev/null; then
        break
    fi
    sleep 1
done
exec narxsweep run "$@" executor.address="$host:$port"
