groups:
  - name: lineal
    rules:
      - alert: LinealSchedulerDown
        expr: up{job="lineal"} == 0 or lineal_scheduler_up == 0
        for: 5m
      - alert: LinealStudyFailed
        expr: lineal_study_state{state="failed"} == 1
      - alert: LinealStudyStalled
        expr: >
          changes(lineal_study_trained_steps[1h]) == 0
          and ignoring(state) lineal_study_state{state="running"} == 1
        for: 1h
      - alert: LinealStudyWaitsForRoom
        expr: lineal_study_waits_for_room == 1
      - alert: LinealDiskNearlyFull
        expr: lineal_disk_free_bytes / lineal_disk_size_bytes < 0.1
        for: 5m
