test:
	$(CC) -std=c11 -Wall -Wextra $(CFLAGS) *.c $(filter-out berth/wasm_%,$(wildcard berth/*.c)) -o plugin_test
	./plugin_test

.PHONY: test
