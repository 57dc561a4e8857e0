#!/bin/bash
# From a folder that every node shares:  sbatch analyze.sbatch [FLAGS]
# The first time, make the baseline that job.toml names:  sbatch analyze.sbatch --date baseline
# Near its time limit, or when pre-empted, the job stops, requeues itself and resumes.
#
# CHANGE: the tasks (a scheduler, a client, and the rest are workers), the time, and the memory from `plan`.
#SBATCH --ntasks=6
#SBATCH --time=04:00:00
#SBATCH --mem-per-cpu=2G
#
#SBATCH --cpus-per-task=1
#SBATCH --job-name=daskcomplexity
#SBATCH --dependency=singleton
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
#SBATCH --output=daskcomplexity-%j.log
set -u

COMMAND=${DASKCOMPLEXITY:-daskcomplexity}  # CHANGE: where daskcomplexity[hpc] is installed
CONFIG=job.toml                            # CHANGE
MOST_RESTARTS=20

# A requeued job must write to the same {date}, even after midnight.
started=.daskcomplexity-$SLURM_JOB_ID.date
if [ "${SLURM_RESTART_COUNT:-0}" -eq 0 ] || [ ! -s "$started" ]; then
    date -u +%F >"$started"
    export SLURM_RESTART_COUNT=0  # A first attempt inherits the restart count of any job that submitted it.
fi

warned=
trap 'warned=1; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM  # Slurm signals the tasks too. Keep this script alive to read their exit status.

srun --kill-on-bad-exit=0 --cpus-per-task="$SLURM_CPUS_PER_TASK" "$COMMAND" analyze --config "$CONFIG" \
    --cluster allocation --threads "$SLURM_CPUS_PER_TASK" --date "$(cat "$started")" "$@" &
step=$!
# A trap ends `wait` early.
while kill -0 $step 2>/dev/null; do wait $step; done
wait $step
status=$?

# A status above 128 means that a signal stopped the run. A restart would not change any other status.
if [ $status -le 128 ]; then
    rm -f "$started"
elif [ -n "$warned" ] || scontrol show job "$SLURM_JOB_ID" | grep -q 'PreemptTime=[0-9]'; then
    if [ "$SLURM_RESTART_COUNT" -lt $MOST_RESTARTS ]; then
        echo "$(date +%FT%T%z) requeueing job $SLURM_JOB_ID" >&2
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit $status
