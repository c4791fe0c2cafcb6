// RUN: clml-opt %s -p 'to-device{clml-version=2}' --target adreno-740 --clml-version 1 \
// RUN:   --print-between-passes --time-passes 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=TIME < %t
// RUN: clml-opt -t opencl-c < %s | filecheck %s --check-prefix=C
// RUN: xdsl-opt %s -p to-compute | filecheck %s --check-prefix=STOCK
// RUN: clml-opt %s --load-pass %S/Inputs/rename_main.py -p 'rename-main{to=entry}' \
// RUN:   | filecheck %s --check-prefix=OWN
// RUN: clml-opt --list-passes | filecheck %s --check-prefix=LIST

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = graph.elementwise add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK:      // IR after finish-level:
// CHECK-NEXT: clmlc.level = "graph"
// CHECK:      // IR after device-set-target:
// CHECK-NEXT: adreno-740{{.*}}clml_version = 2
// CHECK:      clmlc.level = "device"

// TIME: {{[0-9.]+}} s device-set-target

// C: __kernel

// STOCK: clmlc.level = "compute"
// STOCK: compute.kernel

// OWN: func.func @entry

// LIST:      to-graph{target precision clml-version pins min-region-flops math}
// LIST-NEXT: Folds and simplifies
