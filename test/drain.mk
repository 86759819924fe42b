.PHONY: bench-drain
bench-drain: programs ## Compare 100 scale-ins with and without Tideline; writes bin/drain.json
	go run $(LINK) ./test/bench/drain --output bin/drain.json
