.PHONY: bench-scheduler
bench-scheduler: ## Compare the scheduler with and without the plugin, into bin/scheduler.json
	@mkdir -p bin
	go run $(LINK) ./test/bench/scheduler -out bin/scheduler.json
