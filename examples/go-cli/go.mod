module example.invalid/pmguard

go 1.21
