.PHONY: test-live
test-live: ## Test presets on real servers (Debian: rabbitmq-server postgresql prometheus-postgres-exporter)
	TIDELINE_TEST_LIVE=1 go test $(LINK) -count=1 -v ./test/live
