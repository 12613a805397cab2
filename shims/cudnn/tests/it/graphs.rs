//! What the recordings cannot show of the graph API: the graphs that get no engine, and fusions that
//! NVIDIA's library has no engine for.

use shimforge_probe::library::{by_mut, by_ref};

use crate::stack::{NOT_SUPPORTED, Rig, scenario};

// cudnnBackendAttributeType_t
const DATA_TYPE: i64 = 1;
const BOOLEAN: i64 = 2;
const INT64: i64 = 3;
const POINTER: i64 = 6;
const DESCRIPTOR: i64 = 15;

const ADD: i64 = 0;
const MULTIPLY: i64 = 1;
const RELU: i64 = 100;
const TANH: i64 = 101;
const EXACT_GELU: i64 = 104;
const INT8: i64 = 3;

/// Builds descriptors. Every tensor is 1 × 2 × 1 × 3 unless it is given other sizes.
struct Builder<'rig>(&'rig Rig);

impl Builder<'_> {
    /// Each attribute has a name, a type and values. A smaller type has only one.
    fn build(&self, kind: i64, attributes: &[(i64, i64, &[i64])]) -> Result<i64, i32> {
        let node = self.create(kind);
        for &(name, ty, values) in attributes {
            self.0.ok(
                "cudnnBackendSetAttribute",
                &[node, name, ty, values.len() as i64, by_ref(values)],
            );
        }
        match self.0.call("cudnnBackendFinalize", &[node]) {
            0 => Ok(node),
            status => Err(status),
        }
    }

    fn create(&self, kind: i64) -> i64 {
        let mut node = 0_i64;
        self.0.ok("cudnnBackendCreateDescriptor", &[kind, by_mut(&mut node)]);
        node
    }

    /// It is virtual if its id is negative.
    fn tensor(&self, id: i64, sizes: [i64; 4], data_type: i64) -> i64 {
        self.strided(id, sizes, [sizes[1] * sizes[3], sizes[3], sizes[3], 1], data_type)
    }

    fn strided(&self, id: i64, sizes: [i64; 4], strides: [i64; 4], data_type: i64) -> i64 {
        let layout = [(902, INT64, &sizes[..]), (903, INT64, &strides), (900, INT64, &[4])];
        let others = [
            (901, DATA_TYPE, &[data_type][..]),
            (906, INT64, &[id]),
            (907, BOOLEAN, &[(id < 0).into()]),
        ];
        self.build(17, &[layout, others].concat()).unwrap()
    }

    fn image(&self, id: i64) -> i64 {
        self.tensor(id, [1, 2, 1, 3], 0)
    }

    /// A 1 × 1 convolution of tensor 1 with tensor 2.
    fn convolution(&self, y: i64, data_type: i64) -> i64 {
        let window = [(106, INT64, &[2][..]), (102, INT64, &[1, 1]), (103, INT64, &[1, 1])];
        let [x, w] = [(1, [1, 2, 1, 3]), (2, [2, 2, 1, 1])]
            .map(|(id, sizes)| [self.tensor(id, sizes, data_type)]);
        let nodes = [[self.build(1, &window).unwrap()], w, x, [y]];
        self.build(
            10,
            &Vec::from_iter((702..).zip(&nodes).map(|(name, it)| (name, DESCRIPTOR, &it[..]))),
        )
        .unwrap()
    }

    fn pointwise(&self, mode: i64, inputs: &[i64], output: i64) -> i64 {
        let described = [self.build(0, &[(0, 14, &[mode])]).unwrap()];
        let output = [output];
        let mut attributes = vec![(750, DESCRIPTOR, &described[..]), (753, DESCRIPTOR, &output)];
        attributes.extend((751..).zip(inputs.chunks(1)).map(|(name, it)| (name, DESCRIPTOR, it)));
        self.build(13, &attributes).unwrap()
    }

    /// The graph, and the configuration that the heuristics offer. The operations are destroyed.
    fn ask(&self, operations: &[i64]) -> (i64, Option<i64>) {
        let graph = self.build(15, &[(801, DESCRIPTOR, operations)]).unwrap();
        operations.iter().for_each(|&it| self.0.ok("cudnnBackendDestroyDescriptor", &[it]));
        let heuristics = self.build(4, &[(201, DESCRIPTOR, &[graph])]).unwrap();
        let (configuration, mut count, mut engines) = (self.create(3), -1_i64, -1_i64);
        let results = [heuristics, 202, DESCRIPTOR, 1, by_mut(&mut count), by_ref(&configuration)];
        self.0.ok("cudnnBackendGetAttribute", &results);
        self.0.ok("cudnnBackendGetAttribute", &[graph, 802, INT64, 1, 0, by_mut(&mut engines)]);
        assert_eq!(count, engines);
        (graph, (count == 1).then_some(configuration))
    }
}

#[test]
fn a_graph_that_is_not_served_has_no_engine() {
    let scenario = scenario(|rig: &Rig| {
        let it = Builder(rig);
        let [between, later, z, y] = [-1, -2, 3, 4].map(|id| it.image(id));
        let first = || it.convolution(between, 0);
        let repeating = it.strided(4, [1, 2, 1, 3], [2, 1, 1, 0], 0);
        let vast_bias = it.strided(3, [1, 2, 1, 1], [1, 1 << 62, 1, 1], 0);
        let graphs = [
            vec![it.build(19, &[]).unwrap()],
            vec![it.pointwise(RELU, &[z], y)],
            vec![first()],
            vec![it.convolution(y, INT8)],
            vec![it.convolution(y, 0), it.convolution(z, 0)],
            vec![it.convolution(z, 0), it.pointwise(RELU, &[z], y)],
            vec![first(), it.pointwise(MULTIPLY, &[between, z], y)],
            vec![first(), it.pointwise(EXACT_GELU, &[between], y)],
            vec![first(), it.pointwise(ADD, &[between, between], y)],
            vec![first(), it.pointwise(RELU, &[between], later), it.pointwise(ADD, &[later, z], y)],
            vec![first(), it.pointwise(RELU, &[between], y), it.pointwise(RELU, &[between], z)],
            vec![first(), it.pointwise(RELU, &[between], it.tensor(4, [1, 2, 1, 3], INT8))],
            vec![first(), it.pointwise(TANH, &[between], repeating)],
            vec![first(), it.pointwise(ADD, &[between, vast_bias], y)],
        ];
        for (number, operations) in graphs.iter().enumerate() {
            let (graph, configuration) = it.ask(operations);
            let engine = it.build(2, &[(1300, DESCRIPTOR, &[graph]), (1301, INT64, &[0])]);
            assert_eq!((configuration, engine), (None, Err(NOT_SUPPORTED)), "graph {number}");
        }
    });
    let log = scenario.run("gfx1100", &[]);
    assert_eq!(log.matches("no engine for a graph: only a convolution with").count(), 1, "{log}");
}

#[test]
fn operations_come_in_any_order_and_an_added_tensor_is_broadcast() {
    let scenario = scenario(|rig: &Rig| {
        let it = Builder(rig);
        let [first, second, third, y] = [-1, -2, -3, 5].map(|id| it.image(id));
        let (bias, row) = (it.tensor(3, [1, 2, 1, 1], 0), it.tensor(4, [1, 1, 1, 3], 0));
        let operations = [
            it.pointwise(RELU, &[third], y),
            it.pointwise(ADD, &[bias, first], second),
            it.convolution(first, 0),
            it.pointwise(ADD, &[second, row], third),
        ];
        let plan = it.build(5, &[(401, DESCRIPTOR, &[it.ask(&operations).1.unwrap()])]).unwrap();
        let x = [1.0, 2.0, 3.0, 10.0, 20.0, 30.0];
        let data: [&[f32]; 5] = [&x, &[1.0, 0.0, 1.0, -1.0], &[100.0, 17.0], &[0.5, 0.25, 0.0], &x];
        let addresses = data.map(|values| rig.upload(values));
        let pack = it.build(16, &[(1000, INT64, &[1, 2, 3, 4, 5]), (1001, POINTER, &addresses)]);
        rig.ok("cudnnBackendExecute", &[rig.make("cudnnCreate", &[]), plan, pack.unwrap()]);
        assert_eq!(rig.download::<f32>(addresses[4], 6), [101.5, 102.25, 103.0, 8.5, 0.0, 0.0]);
    });
    scenario.run("gfx1030", &[]);
}
